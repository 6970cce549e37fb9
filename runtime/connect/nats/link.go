package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/internal/backoff"
	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

const (
	// shortestWait is the least time that a request is given. A cluster drops requests without a word
	// while it changes leader, so a long wait would be a long stall.
	shortestWait = 250 * time.Millisecond
	// settleTime is how long a new leader may take to know all that the old one did.
	settleTime = 10 * time.Second
)

// link leads to the stream that has a subject. Its connection never reconnects by itself, which would
// hide what was lost on the way; after a failure, open makes a new one. It is for one goroutine.
type link struct {
	Config
	site     flow.Site
	activity string // what its trouble is shown as

	// These are valid after open.
	conn    *nats.Conn
	js      jetstream.JetStream
	stream  jetstream.Stream
	config  jetstream.StreamConfig
	created time.Time

	peers []string      // the other servers of the cluster, as last heard
	wait  time.Duration // how long the next request is given

	// These are counted from the last progress.
	failures     int
	failingSince time.Time
	unsureSince  time.Time
	pause        backoff.Backoff
}

func newLink(c Config, site flow.Site, activity string) *link {
	return &link{
		Config: c, site: site, activity: activity,
		wait:  min(shortestWait, c.timeout()),
		pause: backoff.Backoff{First: 10 * time.Millisecond, Limit: time.Second},
	}
}

// open connects and finds the stream, unless that has been done.
func (l *link) open(ctx context.Context) error {
	if l.stream != nil && !l.conn.IsClosed() {
		return nil
	}
	l.close()
	if err := l.validate(); err != nil {
		return remote.Refuse(err)
	}
	if err := l.dial(); err != nil {
		return err
	}
	name, err := l.findStream(ctx)
	if err != nil {
		return err
	}
	stream, err := l.lookUp(ctx, name)
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	if t := info.Config.SubjectTransform; t != nil && overlaps(cmp.Or(t.Source, ">"), l.Subject) && !covers(l.Subject, t.Destination) {
		return remote.Refuse(fmt.Errorf("stream %q stores messages for %q under %q; use a Subject that matches both", name, l.Subject, t.Destination))
	}
	l.stream, l.config, l.created = stream, info.Config, info.Created
	return nil
}

func (l *link) dial() error {
	// The client's own handler would print to standard error what explain returns.
	options := []nats.Option{nats.FlusherTimeout(l.timeout()), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})}
	options = append(options, l.Options...)
	options = append(options, nats.NoReconnect())
	conn, err := nats.Connect(l.URL, options...)
	if err != nil && !isLasting(err) && len(l.peers) > 0 {
		// If this fails too, the error for the user's own URL says more.
		if peer, peerErr := nats.Connect(strings.Join(l.peers, ","), options...); peerErr == nil {
			conn, err = peer, nil
		}
	}
	if err != nil {
		return err
	}
	l.conn = conn
	l.notePeers()
	l.js, err = jetstream.New(conn)
	return err
}

// notePeers keeps the servers that the cluster has named, with the credentials of the URL in use.
func (l *link) notePeers() {
	own, err := url.Parse(l.conn.ConnectedUrl())
	if err != nil {
		return
	}
	var peers []string
	for _, server := range l.conn.Servers() {
		if peer, err := url.Parse(server); err == nil {
			peer.User = own.User
			peers = append(peers, peer.String())
		}
	}
	if len(l.conn.DiscoveredServers()) > 0 {
		l.peers = peers
	}
}

func (l *link) findStream(ctx context.Context) (string, error) {
	names, err := ask(ctx, l, func(ctx context.Context) ([]string, error) {
		var names []string
		lister := l.js.StreamNames(ctx, jetstream.WithStreamListSubject(l.Subject))
		for name := range lister.Name() {
			names = append(names, name)
		}
		return names, lister.Err()
	})
	switch {
	case err != nil:
		return "", err
	case len(names) > 1:
		return "", remote.Refuse(fmt.Errorf("the subject %q lies in several streams, %q; use a subject for each", l.Subject, names))
	case len(names) == 1:
		return names[0], nil
	}
	missing := fmt.Errorf("no stream has the subject %q", l.Subject)
	if l.isSettling() {
		return "", missing
	}
	return "", remote.Refuse(missing)
}

// lookUp returns a new handle of a stream, whose CachedInfo is its leader's word, and which reads from the leader.
func (l *link) lookUp(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := ask(ctx, l, func(ctx context.Context) (jetstream.Stream, error) { return l.js.Stream(ctx, name) })
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	if info.Cluster != nil && info.Config.Replicas > 1 && info.Cluster.Leader == "" {
		return nil, fmt.Errorf("stream %q has no leader", name)
	}
	info.Config.AllowDirect = false // a replica may not have the latest message
	return stream, nil
}

// state asks what the stream holds now. The handle's own Info must not be called, since that would turn direct reads on again.
func (l *link) state(ctx context.Context, opts ...jetstream.StreamInfoOpt) (jetstream.StreamState, error) {
	stream, err := l.lookUp(ctx, l.config.Name)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	info := stream.CachedInfo()
	if len(opts) > 0 {
		info, err = ask(ctx, l, func(ctx context.Context) (*jetstream.StreamInfo, error) { return stream.Info(ctx, opts...) })
		if err != nil {
			return jetstream.StreamState{}, err
		}
	}
	if !info.Created.Equal(l.created) {
		l.stream = nil // so that open looks again
		return jetstream.StreamState{}, fmt.Errorf("stream %q has been made again", l.config.Name)
	}
	return info.State, nil
}

// messageFrom returns the subject's first message at or after a sequence, or nil.
func (l *link) messageFrom(ctx context.Context, sequence uint64) (*jetstream.RawStreamMsg, error) {
	return l.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.stream.GetMsg(ctx, sequence, jetstream.WithGetMsgSubject(l.Subject))
	})
}

// get asks for a message, and returns nil if there is none.
func (l *link) get(ctx context.Context, request func(context.Context) (*jetstream.RawStreamMsg, error)) (*jetstream.RawStreamMsg, error) {
	return ask(ctx, l, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		m, err := request(ctx)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, nil
		}
		return m, err
	})
}

// ask makes a request. The time that it allows follows the server's pace: it grows when an answer
// is late, up to the Timeout, and shrinks while answers are quick.
func ask[T any](ctx context.Context, l *link, request func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, l.wait)
	defer cancel()
	began := time.Now()
	answer, err := request(limited)
	switch {
	case err == nil:
		l.wait = max(shortestWait, 4*time.Since(began), l.wait-l.wait/8)
	case ctx.Err() == nil && limited.Err() != nil:
		err = fmt.Errorf("the server has not answered for %v", l.wait.Round(time.Millisecond))
		l.wait += l.wait / 2
	}
	l.wait = min(l.wait, l.timeout())
	return answer, err
}

// isSettling reports whether an answer that would end the job should first be asked for again.
// In a cluster it may come from a leader that has yet to catch up.
func (l *link) isSettling() bool {
	if l.conn.ConnectedClusterName() == "" && !l.conn.IsClosed() {
		return false
	}
	if l.unsureSince.IsZero() {
		l.unsureSince = time.Now()
	}
	return time.Since(l.unsureSince) < min(settleTime, l.timeout()/2)
}

// explain returns the true cause of an error, as a refusal if trying again would not mend it.
// A request that breaks a permission or the protocol only gets no answer; the connection is told why.
func (l *link) explain(err error) error {
	if l.conn != nil && !errors.Is(err, flow.ErrRefused) && isLasting(l.conn.LastError()) {
		err = l.conn.LastError()
	}
	if isLasting(err) {
		return remote.Refuse(err)
	}
	return err
}

func isLasting(err error) bool {
	if err == nil {
		return false
	}
	lasting := []error{
		nats.ErrAuthorization, nats.ErrPermissionViolation, nats.ErrBadSubject, nats.ErrSecureConnWanted,
		jetstream.ErrJetStreamNotEnabledForAccount, jetstream.ErrInvalidSubject,
	}
	return slices.ContainsFunc(lasting, func(kind error) bool { return errors.Is(err, kind) }) ||
		remote.IsBadCertificate(err) || strings.Contains(strings.ToLower(err.Error()), "maximum control line exceeded")
}

// backOff follows a failure that is to be tried again. A first one is often a single request lost to a change of
// leader. From the second on, the failure is shown as trouble, and the next try has a new connection.
func (l *link) backOff(ctx context.Context, err error) {
	l.failures++
	if l.failures == 1 {
		l.failingSince = time.Now()
	} else {
		l.site.Trouble(l.activity, err)
		l.close()
	}
	l.pause.Wait(ctx)
}

// hasRunOut reports whether it has failed for the whole Timeout.
func (l *link) hasRunOut() bool { return l.failures > 0 && time.Since(l.failingSince) > l.timeout() }

// progress ends a run of failures.
func (l *link) progress() {
	if l.failures == 0 {
		return
	}
	l.site.Trouble(l.activity, nil)
	l.failures, l.unsureSince = 0, time.Time{}
	l.pause.Reset()
}

// persist opens the link and calls try, until that succeeds, is refused, or has made no progress for the Timeout.
func (l *link) persist(ctx context.Context, try func() error) error {
	defer l.progress() // the caller shows an error that is returned
	for {
		err := l.open(ctx)
		if err == nil {
			err = try()
		}
		if err == nil {
			return nil
		}
		err = l.explain(err)
		if ctx.Err() != nil || errors.Is(err, flow.ErrRefused) || l.hasRunOut() {
			l.close()
			return err
		}
		l.backOff(ctx, err)
	}
}

func (l *link) close() {
	if l.conn != nil {
		l.conn.Close()
	}
	l.conn, l.stream = nil, nil
}

// hasCode reports whether the server gave an error one of some numbers.
func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}
