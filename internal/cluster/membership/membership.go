package membership

import (
	"fmt"
	"log"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/memberlist"
)

// Probes only clear the dead from the list, so they can be few. Close has to
// outwait one, so each is brief.
const (
	probeInterval = 2 * time.Second
	probeLength   = 500 * time.Millisecond
)

// A Member is one run of one node.
type Member struct {
	Name        string
	Incarnation uuid.UUID
	Addr        netip.AddrPort
}

// gossipName makes each incarnation a node of its own to memberlist. So one that
// restarts at another address is not refused while its old self is still listed.
func (m Member) gossipName() string { return m.Name + "/" + m.Incarnation.String() }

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
	greet   chan netip.AddrPort
	missing chan struct{} // a seed or a former member is not among the members

	mu      sync.Mutex
	members map[uuid.UUID]Member
	gone    map[netip.AddrPort]time.Time
	joining map[string]bool
	unheard map[string]bool // seeds that have never answered, nor been warned of
	changed time.Time       // when members last did
}

// Start begins to gossip on network, which it takes over. Seeds are joined in
// the background, whenever they come up.
func Start(network *Network, config Config) (*List, error) {
	l := &List{
		config: config, network: network, greet: make(chan netip.AddrPort, maxGreetings), missing: make(chan struct{}, 1),
		members: map[uuid.UUID]Member{}, gone: map[netip.AddrPort]time.Time{},
		joining: map[string]bool{}, unheard: map[string]bool{},
	}
	for _, seed := range config.Seeds {
		l.unheard[seed] = true
	}
	network.advertise = config.Self.Addr
	c := memberlist.DefaultLANConfig()
	c.Name = config.Self.gossipName()
	c.Label = "actord"
	configured := make(chan struct{})
	defer close(configured)
	c.Transport = carrier{network, configured}
	c.SecretKey = config.Key
	c.Events = events{l}
	c.Logger = log.New(debugLog{config.Logger}, "", 0)
	c.ProbeInterval, c.ProbeTimeout = probeInterval, probeLength/2
	c.AwarenessMaxMultiplier = 1 // so that no probe outlasts probeLength
	c.SuspicionMult = 8
	c.TCPTimeout = 2 * time.Second
	// Rounds of gossip would wake an idle node more than all else together. A node
	// tells the others itself when it comes and goes, and other news rides on probes.
	c.GossipInterval = 0
	c.EnableCompression = false // messages are small
	var err error
	if l.gossip, err = memberlist.Create(c); err != nil {
		network.Close()
		return nil, fmt.Errorf("starting gossip: %w", err)
	}
	// memberlist has one setting for both times. It has set its ticker by now, and
	// reads this again for each probe, of which there is none until it has a peer.
	c.ProbeInterval = probeLength
	l.joiners.Go(l.keepJoined)
	l.joiners.Go(l.sendGreetings)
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
	_ = l.gossip.Leave(time.Nanosecond) // this only queues the goodbye, for the pings to carry
	var pings sync.WaitGroup
	for _, m := range l.Members() {
		pings.Go(func() { _, _ = l.gossip.Ping(m.gossipName(), net.UDPAddrFromAddrPort(m.Addr)) })
	}
	pings.Wait()
	_ = l.gossip.Shutdown() // it always returns nil
	l.joiners.Wait()

	// A probe that gets no answer, as of a node that has died, holds its goroutine
	// for all of probeLength. memberlist neither ends it nor says if there is one.
	l.mu.Lock()
	probing := len(l.members) > 0 || time.Since(l.changed) < probeLength
	l.mu.Unlock()
	if probing {
		time.Sleep(probeLength)
	}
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
		l.Greet(m.Addr) // it may not have heard of this node
	} else {
		delete(l.members, incarnation)
		if len(l.gone) < maxRemembered {
			l.gone[m.Addr] = time.Now()
		}
		l.miss()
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
