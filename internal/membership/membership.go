package membership

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/memberlist"
)

const (
	// Seeds are tried often while a node is alone, so that the order in which
	// nodes start matters little, and now and then for good, to heal partitions.
	firstRetry = 50 * time.Millisecond
	lastRetry  = time.Second
	// remember is how long the address of a node that has gone is still tried.
	remember     = 24 * time.Hour
	maxRemembers = 256

	probeInterval = 500 * time.Millisecond
)

// A Member is one run of one node.
type Member struct {
	Name        string
	Incarnation uuid.UUID
	Addr        netip.AddrPort
}

// Config configures a list.
type Config struct {
	Self   Member
	Seeds  []string // host:port of any members
	Key    []byte   // encrypts gossip; nil for none
	Logger *slog.Logger
	// OnChange is called when Members has changed. It must not block.
	OnChange func()
}

// A List is this node's view of who is in the cluster.
type List struct {
	config  Config
	network *Network
	gossip  *memberlist.Memberlist
	joiners sync.WaitGroup

	mu      sync.Mutex
	members map[uuid.UUID]Member
	gone    map[netip.AddrPort]time.Time
	joining map[string]bool
	warned  map[string]bool
	changed time.Time // when members last did
}

// Start begins to gossip on network, which it takes over. Seeds are joined in
// the background, whenever they come up.
func Start(network *Network, config Config) (*List, error) {
	l := &List{
		config: config, network: network,
		members: map[uuid.UUID]Member{}, gone: map[netip.AddrPort]time.Time{},
		joining: map[string]bool{}, warned: map[string]bool{},
	}
	network.advertise = config.Self.Addr
	c := memberlist.DefaultLANConfig()
	// To gossip, each incarnation is a node of its own. So one that restarts at
	// another address is not refused while its old self is still listed.
	c.Name = config.Self.Name + "/" + config.Self.Incarnation.String()
	c.Label = "actord"
	c.Transport = carrier{network}
	c.SecretKey = config.Key
	c.Events = events{l}
	c.Logger = log.New(debugLog{config.Logger}, "", 0)
	c.ProbeInterval, c.ProbeTimeout = probeInterval, probeInterval/2
	c.AwarenessMaxMultiplier = 1 // so that no probe outlasts the interval
	c.SuspicionMult = 8
	c.TCPTimeout = 2 * time.Second
	c.PushPullInterval = 5 * time.Second
	c.GossipInterval = 100 * time.Millisecond
	c.EnableCompression = false // messages are small
	var err error
	if l.gossip, err = memberlist.Create(c); err != nil {
		network.Close()
		return nil, fmt.Errorf("starting gossip: %w", err)
	}
	l.joiners.Go(l.keepJoined)
	return l, nil
}

// Members returns the other nodes that gossip believes in.
func (l *List) Members() []Member {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.members))
}

// Close says goodbye to whoever is listening, and stops.
func (l *List) Close() {
	_ = l.gossip.Leave(150 * time.Millisecond) // one round is enough: the others pass it on
	_ = l.gossip.Shutdown()                    // it always returns nil
	l.joiners.Wait()

	// memberlist does not wait for a probe under way, and has no way to ask.
	l.mu.Lock()
	probing := len(l.members) > 0 || time.Since(l.changed) < probeInterval
	l.mu.Unlock()
	if probing {
		time.Sleep(probeInterval)
	}
}

func (l *List) keepJoined() {
	ctx := l.network.ctx
	began := time.Now()
	for delay := firstRetry; ; delay = min(delay*3/2, lastRetry) {
		for _, address := range l.absent() {
			l.joiners.Go(func() { l.join(ctx, address, time.Since(began) > 3*time.Second) })
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
	}
}

// absent claims the seeds and former members that nobody is trying yet.
func (l *List) absent() []string {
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
		if !l.present(address) {
			_, err = l.gossip.Join([]string{address.String()})
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.joining, seed)
	if err != nil && warn && len(l.members) == 0 && ctx.Err() == nil && !l.warned[seed] && slices.Contains(l.config.Seeds, seed) {
		l.warned[seed] = true
		l.config.Logger.Warn("cannot join yet, and will keep trying; is that node up, with the same gossip key?",
			"address", seed, "error", strings.Join(strings.Fields(err.Error()), " "))
	}
}

func (l *List) present(address netip.AddrPort) bool {
	return address == l.config.Self.Addr || slices.ContainsFunc(l.Members(), func(m Member) bool { return m.Addr == address })
}

// events follows memberlist's view.
type events struct{ list *List }

func (e events) NotifyJoin(node *memberlist.Node)   { e.note(node, true) }
func (e events) NotifyUpdate(node *memberlist.Node) { e.note(node, true) }
func (e events) NotifyLeave(node *memberlist.Node)  { e.note(node, false) }

func (e events) note(node *memberlist.Node, present bool) {
	l := e.list
	name, id, _ := strings.Cut(node.Name, "/")
	incarnation, err := uuid.Parse(id)
	ip, ok := netip.AddrFromSlice(node.Addr)
	if err != nil || !ok || incarnation == l.config.Self.Incarnation {
		return
	}
	m := Member{Name: name, Incarnation: incarnation, Addr: netip.AddrPortFrom(ip.Unmap(), node.Port)}
	l.mu.Lock()
	l.changed = time.Now()
	if present {
		l.members[incarnation] = m
		delete(l.gone, m.Addr)
	} else {
		delete(l.members, incarnation)
		if len(l.gone) < maxRemembers {
			l.gone[m.Addr] = time.Now()
		}
	}
	l.mu.Unlock()
	l.config.OnChange()
}

// debugLog takes memberlist's log, most of which is about events that the
// cluster reports in its own words.
type debugLog struct{ logger *slog.Logger }

func (d debugLog) Write(line []byte) (int, error) {
	d.logger.Debug("gossip", "says", strings.TrimSpace(string(line)))
	return len(line), nil
}
