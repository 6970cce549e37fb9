package fake

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/cluster"
	"github.com/actord/actord/internal/cluster/membership"
)

// Network carries frames between nodes, which all know of each other. Its fields are to be used in Set.
type Network struct {
	CutOff  map[string]bool
	Blocked map[[2]string]bool // from the one node to the other
	Newer   map[string]bool    // these nodes' frames have the next version
	Latency time.Duration
	Loss    float64
	Ticks   int // of all nodes: each asks for the members

	mu        sync.Mutex
	ports     map[netip.AddrPort]*port
	addresses map[string]netip.AddrPort
	random    *rand.Rand
}

// NewNetwork returns one that takes a millisecond, and loses nothing.
func NewNetwork(seed uint64) *Network {
	return &Network{
		CutOff: map[string]bool{}, Blocked: map[[2]string]bool{}, Latency: time.Millisecond,
		ports: map[netip.AddrPort]*port{}, addresses: map[string]netip.AddrPort{}, random: rand.New(rand.NewPCG(seed, 2)),
	}
}

// Set calls change with the network locked.
func (n *Network) Set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

// A port is one node's cluster.Network.
type port struct {
	network  *Network
	self     membership.Member
	listener cluster.Listener
	frames   chan timedFrame
	closed   chan struct{}
}

type timedFrame struct {
	due   time.Time
	frame []byte
}

// Opener is for inspect.Plug.
func (n *Network) Opener() cluster.Opener { return n.open }

func (n *Network) open(_ context.Context, config cluster.Config, l cluster.Listener) (cluster.Network, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.addresses[config.Node].IsValid() {
		n.addresses[config.Node] = netip.MustParseAddrPort(fmt.Sprint("127.0.0.1:", len(n.addresses)+1))
	}
	p := &port{
		network: n, listener: l, frames: make(chan timedFrame, 1<<14), closed: make(chan struct{}),
		self: membership.Member{Name: config.Node, Incarnation: uuid.New(), Addr: n.addresses[config.Node]},
	}
	n.ports[p.self.Addr] = p
	for _, other := range n.ports {
		other.listener.Changed()
	}
	go func() {
		for {
			select {
			case f := <-p.frames:
				time.Sleep(time.Until(f.due))
				l.Receive(f.frame)
			case <-p.closed:
				return
			}
		}
	}()
	return p, nil
}

func (p *port) Self() membership.Member { return p.self }
func (*port) Redial(netip.AddrPort)     {}
func (*port) Forget(netip.AddrPort)     {}

func (p *port) Members() (members []membership.Member) {
	p.network.Set(func() {
		p.network.Ticks++
		for _, other := range p.network.ports {
			if other != p {
				members = append(members, other.self)
			}
		}
	})
	return members
}

func (p *port) Send(to netip.AddrPort, frame []byte) {
	n, from := p.network, p.self.Name
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.Newer[from] {
		frame = append([]byte{frame[0] + 1}, frame[1:]...)
	}
	if far := n.ports[to]; far != nil && !n.CutOff[from] && !n.CutOff[far.self.Name] && !n.Blocked[[2]string{from, far.self.Name}] && n.random.Float64() >= n.Loss {
		select {
		case far.frames <- timedFrame{time.Now().Add(n.Latency), frame}:
		default:
		}
	}
}

func (p *port) Close() {
	close(p.closed)
	p.network.Set(func() { delete(p.network.ports, p.self.Addr) })
}

// Transcript is text that many may write at once, such as nodes' logs.
type Transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *Transcript) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(line)
}

func (t *Transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
