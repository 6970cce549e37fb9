package membership

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/actord/actord/internal/backoff"
)

const (
	// An absent seed is tried often while a node is new, so that the order in which
	// nodes start matters little, and then for good, to heal partitions.
	firstRetry = 50 * time.Millisecond
	lastRetry  = time.Second
	// While none is absent they are looked at seldom, for a name's new addresses.
	recheck = 30 * time.Second
	// remember is how long the address of a node that has gone is still tried.
	remember      = 24 * time.Hour
	maxRemembered = 256
	maxGreetings  = 256
)

// exchange has this node and the one at address tell each other whom they know.
func (l *List) exchange(address netip.AddrPort) error {
	_, err := l.gossip.Join([]string{address.String()})
	return cmp.Or(errors.Unwrap(err), err) // it comes in a list of one
}

// Greet has this node and whichever is at address learn of each other. It does
// not block. If the greeting is lost, the news comes later by way of probes.
func (l *List) Greet(address netip.AddrPort) {
	select {
	case l.greet <- address:
	default:
	}
}

func (l *List) sendGreetings() {
	for {
		select {
		case address := <-l.greet:
			l.joiners.Go(func() { _ = l.exchange(address) })
		case <-l.network.ctx.Done():
			return
		}
	}
}

// miss has keepJoined make another round.
func (l *List) miss() {
	select {
	case l.missing <- struct{}{}:
	default:
	}
}

func (l *List) keepJoined() {
	ctx := l.network.ctx
	began := time.Now()
	pauses := backoff.Backoff{First: firstRetry, Limit: lastRetry}
	for ctx.Err() == nil {
		for _, address := range l.claim() {
			l.joiners.Go(func() { l.join(ctx, address, time.Since(began) > 3*time.Second) })
		}
		pauses.Wait(ctx)
		select {
		case <-l.missing:
		case <-time.After(recheck):
		case <-ctx.Done():
		}
	}
}

// claim returns the seeds and former members that nobody is trying yet.
func (l *List) claim() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.gone, func(_ netip.AddrPort, since time.Time) bool { return time.Since(since) > remember })
	all := slices.Clone(l.config.Seeds)
	for address := range l.gone {
		all = append(all, address.String())
	}
	return slices.DeleteFunc(all, func(address string) bool {
		taken := l.joining[address]
		l.joining[address] = true
		return taken
	})
}

func (l *List) join(ctx context.Context, seed string, warn bool) {
	addresses, err := Resolve(ctx, seed)
	for _, address := range addresses {
		if l.absent(address) {
			err = l.exchange(address)
		}
	}
	if err != nil || slices.ContainsFunc(addresses, l.absent) {
		defer l.miss() // once the seed can be claimed again
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.joining, seed)
	if err == nil {
		delete(l.unheard, seed)
	} else if warn && l.unheard[seed] && len(l.members) == 0 && ctx.Err() == nil {
		delete(l.unheard, seed)
		l.config.Logger.Warn("cannot join yet, and will keep trying; is that node up, with the same gossip key?", "address", seed, "error", err)
	}
}

func (l *List) absent(address netip.AddrPort) bool {
	return address != l.config.Self.Addr && !slices.ContainsFunc(l.Members(), func(m Member) bool { return m.Addr == address })
}
