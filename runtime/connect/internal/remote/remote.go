// Package remote is what the connectors to servers share.
package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// DefaultTimeout is how long a server may be silent before it is asked again.
const DefaultTimeout = 30 * time.Second

// Patience ends a context once nothing has been achieved for a time. A deadline
// would not do: a commit that is too large for it could then never be made.
type Patience struct {
	progressed atomic.Bool
	cancel     context.CancelCauseFunc
}

// Wait returns a context that ends between limit and twice that after the last Progress. Stop must follow.
func Wait(ctx context.Context, limit time.Duration) (context.Context, *Patience) {
	p := new(Patience)
	ctx, p.cancel = context.WithCancelCause(ctx)
	go func() {
		for ticks := time.Tick(limit); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if !p.progressed.Swap(false) {
				p.cancel(fmt.Errorf("it has not answered for %v", limit))
			}
		}
	}()
	return ctx, p
}

// Progress is safe for concurrent use.
func (p *Patience) Progress() {
	if !p.progressed.Load() {
		p.progressed.Store(true)
	}
}

// Stop ends the context.
func (p *Patience) Stop() { p.cancel(nil) }

// Explain puts the reason that ctx ended in the place of an error that says only that it has.
func Explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Refuse marks an error, unless it is nil, as one that trying again would not mend.
func Refuse(err error) error {
	if err == nil || errors.Is(err, flow.ErrRefused) {
		return err
	}
	return fmt.Errorf("%w: %w", flow.ErrRefused, err)
}

// IsBadCertificate reports whether a server's was not accepted.
func IsBadCertificate(err error) bool {
	_, bad := errors.AsType[*tls.CertificateVerificationError](err)
	return bad
}

// Name returns the default name of what a stage keeps on a server. No two stages have the same.
func Name(site flow.Site) string {
	escape := func(name string) string { return strings.ReplaceAll(url.QueryEscape(name), ".", "%2E") }
	return "actord." + escape(site.Flow) + "." + escape(site.Stage)
}

// Headers of a dead letter.
const (
	ErrorHeader = "Actord-Error"
	ToHeader    = "Actord-To"
	PartHeader  = "Actord-Part"
)

// Parts cuts a dead letter's value into parts of at most size, each with its PartHeader, which is "" if there is only one.
func Parts(value []byte, size int) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if len(value) <= size {
			yield("", value)
			return
		}
		parts := slices.Collect(slices.Chunk(value, size))
		for i, part := range parts {
			if !yield(fmt.Sprintf("%d/%d", i+1, len(parts)), part) {
				return
			}
		}
	}
}
