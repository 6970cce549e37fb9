package runtime_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/cluster"
	"github.com/actord/actord/internal/cluster/membership"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// A site is a cluster on a network in memory, in virtual time.
type site struct {
	t *testing.T
	// flows builds what each node registers.
	flows   func(node string) []*flow.Flow
	options []runtime.Option
	nodes   map[string]*runtime.Node
	all     []*runtime.Node
	killed  bool

	mu        sync.Mutex
	ports     map[netip.AddrPort]*port
	addresses map[string]netip.AddrPort
	cutOff    map[string]bool
	newer     map[string]bool // these nodes' frames have the next version
	latency   time.Duration
	loss      float64
	random    *rand.Rand
	log       strings.Builder
	ticks     int // of all nodes: each asks for the members
}

// atSite runs a test whose nodes all register the flow that build returns.
func atSite(t *testing.T, build func(node string) *flow.Flow, test func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{
			t: t, nodes: map[string]*runtime.Node{}, ports: map[netip.AddrPort]*port{}, addresses: map[string]netip.AddrPort{},
			cutOff: map[string]bool{}, latency: time.Millisecond, random: rand.New(rand.NewPCG(1, 2)),
			flows: func(node string) []*flow.Flow { return []*flow.Flow{build(node)} },
		}
		defer func() {
			for _, n := range s.all {
				_ = n.Shutdown(expiredContext())
			}
			time.Sleep(time.Minute)
			if t.Failed() {
				t.Log("\n" + s.logged())
			}
		}()
		test(s)
	})
}

func expiredContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// patience bounds a wait, since heartbeats keep virtual time from ever deadlocking.
func (s *site) patience() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *site) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// start starts nodes, and gives them time to meet.
func (s *site) start(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.set(func() { delete(s.cutOff, name) })
		n, err := runtime.Start(s.patience(), append([]runtime.Option{
			runtime.WithClusterOn(runtime.ClusterConfig{Node: name}, s.open), runtime.WithWorkers(2),
			runtime.WithLogger(slog.New(slog.NewTextHandler(s, nil)).With("at", name)),
		}, s.options...)...)
		s.must(err)
		s.nodes[name], s.all = n, append(s.all, n)
		s.must(n.Register(s.flows(name)...))
	}
	time.Sleep(50 * time.Millisecond)
}

// deploy has node a own the first flow.
func (s *site) deploy() *runtime.Job {
	s.t.Helper()
	job, err := s.nodes["a"].Deploy(s.patience(), s.flows("a")[0])
	s.must(err)
	return job
}

func (s *site) finish(job *runtime.Job) runtime.FlowReport {
	s.t.Helper()
	s.must(job.Wait(s.patience()))
	report := job.Report()
	if len(report.Losses) == 0 && !s.killed { // a dead node takes its last counts with it
		checkAccounts(s.t, report)
	}
	return report
}

// stop shuts nodes down cleanly, all at once.
func (s *site) stop(names ...string) {
	var all sync.WaitGroup
	for _, name := range names {
		n, ctx := s.nodes[name], s.patience()
		all.Go(func() {
			if err := n.Shutdown(ctx); err != nil {
				s.t.Errorf("shutting down %s: %v", name, err)
			}
		})
	}
	all.Wait()
}

// kill ends a node without a word to the others.
func (s *site) kill(name string) {
	s.killed = true
	s.set(func() { s.cutOff[name] = true })
	_ = s.nodes[name].Shutdown(expiredContext())
}

func (s *site) partition(name string, d time.Duration) {
	s.set(func() { s.cutOff[name] = true })
	time.Sleep(d)
	s.set(func() { delete(s.cutOff, name) })
}

func (s *site) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// A port is one node's cluster.Network.
type port struct {
	site     *site
	self     membership.Member
	listener cluster.Listener
	frames   chan timedFrame
	closed   chan struct{}
}

type timedFrame struct {
	due   time.Time
	frame []byte
}

func (s *site) open(_ context.Context, config cluster.Config, l cluster.Listener) (cluster.Network, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.addresses[config.Node].IsValid() {
		s.addresses[config.Node] = netip.MustParseAddrPort(fmt.Sprint("127.0.0.1:", len(s.addresses)+1))
	}
	p := &port{
		site: s, listener: l, frames: make(chan timedFrame, 1<<14), closed: make(chan struct{}),
		self: membership.Member{Name: config.Node, Incarnation: uuid.New(), Addr: s.addresses[config.Node]},
	}
	s.ports[p.self.Addr] = p
	for _, other := range s.ports {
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
	p.site.set(func() {
		p.site.ticks++
		for _, other := range p.site.ports {
			if other != p {
				members = append(members, other.self)
			}
		}
	})
	return members
}

func (p *port) Send(to netip.AddrPort, frame []byte) {
	s := p.site
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newer[p.self.Name] {
		frame = append([]byte{frame[0] + 1}, frame[1:]...)
	}
	if far := s.ports[to]; far != nil && !s.cutOff[p.self.Name] && !s.cutOff[far.self.Name] && s.random.Float64() >= s.loss {
		select {
		case far.frames <- timedFrame{time.Now().Add(s.latency), frame}:
		default:
		}
	}
}

func (p *port) Close() {
	close(p.closed)
	p.site.set(func() { delete(p.site.ports, p.self.Addr) })
}

// pacedNumbers emits 0 to n-1, ten at a time and a hundred a second.
func pacedNumbers(f *flow.Flow, n int, opts ...flow.Option) flow.Stream[int] {
	return flow.Source(f, "numbers", func(ctx context.Context, e *flow.Emitter[int]) error {
		for i := range n {
			if i%10 == 0 {
				time.Sleep(100 * time.Millisecond)
			}
			if err := e.Emit(ctx, i); err != nil {
				return err
			}
		}
		return nil
	}, opts...)
}

// nodesOf returns the nodes on which a stage has handled anything.
func nodesOf(report runtime.FlowReport, stage string) string {
	nodes := map[string]bool{}
	for _, s := range report.Stages {
		if s.Name == stage && s.Done > 0 {
			nodes[s.Node] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(nodes)), " ")
}
