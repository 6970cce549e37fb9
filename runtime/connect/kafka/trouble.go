package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/runtime/flow"
)

// slowAfter is how long a request may take before the job's status says that it is waiting for it.
const slowAfter = 3 * time.Second

// troubles shows what a source or a sink is waiting for. It is safe for concurrent use.
//
// The client retries by itself, and says nothing meanwhile. So this is also a hook of the client's, which hears
// why it cannot connect, and when it is held to a quota.
type troubles struct {
	site flow.Site

	mu             sync.Mutex
	shown          map[string]bool
	unreachable    error // why the last connection that failed did so, until that broker is reached again
	broker         int32
	throttledUntil time.Time
}

var (
	_ kgo.HookBrokerConnect  = (*troubles)(nil)
	_ kgo.HookBrokerThrottle = (*troubles)(nil)
)

func newTroubles(site flow.Site) *troubles { return &troubles{site: site, shown: map[string]bool{}} }

// OnBrokerConnect is called by the client.
func (t *troubles) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !errors.Is(err, context.Canceled) && (err != nil || broker.NodeID == t.broker) {
		t.unreachable, t.broker = err, broker.NodeID
	}
}

// OnBrokerThrottle is called by the client.
func (t *troubles) OnBrokerThrottle(_ kgo.BrokerMetadata, pause time.Duration, _ bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := time.Now().Add(pause + slowAfter); until.After(t.throttledUntil) { // the next is likely to follow
		t.throttledUntil = until
	}
}

var errThrottled = errors.New("a broker is holding the client back, to keep it within a quota")

// throttled returns errThrottled or nil.
func (t *troubles) throttled() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.throttledUntil) {
		return errThrottled
	}
	return nil
}

// set shows err, or if it is nil ends the trouble.
func (t *troubles) set(what string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err != nil:
		t.shown[what] = true
	case t.shown[what]:
		delete(t.shown, what)
	default:
		return
	}
	t.site.Trouble(what, err)
}

// clear ends them all.
func (t *troubles) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for what := range t.shown {
		t.site.Trouble(what, nil)
	}
	clear(t.shown)
}

// withCause adds to an error that only says how long something took.
func (t *troubles) withCause(err error) error {
	if throttled := t.throttled(); throttled != nil {
		return fmt.Errorf("%w: %w", err, throttled)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unreachable == nil || strings.Contains(err.Error(), t.unreachable.Error()) {
		return err
	}
	return fmt.Errorf("%w; the last connection to fail said: %s", err, t.unreachable.Error())
}

// showIfSlow runs do, and shows a trouble if that takes longer than limit. The caller ends the trouble.
func (t *troubles) showIfSlow(what string, limit time.Duration, do func() error) error {
	return ifSlow(limit, func() { t.showSlow(what, limit) }, do)
}

func (t *troubles) showSlow(what string, limit time.Duration) {
	t.set(what, t.withCause(fmt.Errorf("it has waited for Kafka for more than %v", limit)))
}

// ifSlow runs do, and calls slow meanwhile if that takes longer than limit.
func ifSlow(limit time.Duration, slow func(), do func() error) error {
	called := make(chan struct{})
	timer := time.AfterFunc(limit, func() {
		defer close(called)
		slow()
	})
	err := do()
	if !timer.Stop() {
		<-called
	}
	return err
}
