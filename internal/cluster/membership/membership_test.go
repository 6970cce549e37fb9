package membership

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"
)

// A port is a bound address on which gossip may start later.
type port struct {
	listener *net.TCPListener
	network  *Network
}

func newPort(t *testing.T) port {
	for {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		p := port{listener, NewNetwork()}
		if p.network.Bind(listener.Addr().(*net.TCPAddr).AddrPort()) == nil {
			t.Cleanup(p.network.Close)
			return p
		}
	}
}

func (p port) String() string { return p.listener.Addr().String() }

type running struct {
	*List
	stop func()
}

func (p port) start(t *testing.T, name string, key []byte, seeds ...string) running {
	go func() {
		for conn, err := p.listener.Accept(); err == nil; conn, err = p.listener.Accept() {
			p.network.Accept(conn)
		}
	}()
	addresses, _ := Resolve(t.Context(), p.String())
	list, err := Start(p.network, Config{
		Self:  Member{Name: name, Incarnation: uuid.New(), Addr: addresses[0]},
		Seeds: seeds, Key: key, Logger: slog.New(slog.DiscardHandler), OnChange: func() {},
	})
	if err != nil {
		t.Fatal(err)
	}
	stop := sync.OnceFunc(func() {
		if p.network.ctx.Err() == nil {
			list.Close()
		}
	})
	t.Cleanup(stop)
	return running{list, stop}
}

func (r running) names() string {
	var names []string
	for _, m := range r.Members() {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (r running) await(t *testing.T, want string) {
	t.Helper()
	for start := time.Now(); r.names() != want; time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("%s sees %q, want %q", r.config.Self.Name, r.names(), want)
		}
	}
}

func TestNodesMeetWhateverTheOrderOfStarting(t *testing.T) {
	t.Parallel()
	portA, portB := newPort(t), newPort(t)
	c := newPort(t).start(t, "c", nil, portB.String())
	b := portB.start(t, "b", nil, portA.String())
	a := portA.start(t, "a", nil, portA.String())
	a.await(t, "b c")
	b.await(t, "a c")
	c.await(t, "a b")

	b.stop()
	a.await(t, "c")
	newPort(t).start(t, "b", nil, portA.String()).await(t, "a c")
}

func TestCloseOutwaitsAnUnansweredProbe(t *testing.T) {
	before, portA, portB := goleak.IgnoreCurrent(), newPort(t), newPort(t)
	a, b := portA.start(t, "a", nil), portB.start(t, "b", nil, portA.String())
	a.await(t, "b")
	_ = b.gossip.Shutdown() // with no goodbye
	b.joiners.Wait()
	stacks := make([]byte, 1<<20)
	for a.names() == "b" && !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("probeNode")) {
		time.Sleep(10 * time.Millisecond)
	}
	a.stop()
	_, _ = portA.listener.Close(), portB.listener.Close()
	goleak.VerifyNone(t, before)
}

func TestOnlyHoldersOfTheKeyJoin(t *testing.T) {
	t.Parallel()
	key, first := bytes.Repeat([]byte{1}, 32), newPort(t)
	a := first.start(t, "a", key)
	for _, wrong := range [][]byte{nil, bytes.Repeat([]byte{2}, 32)} {
		if _, err := newPort(t).start(t, "stranger", wrong).gossip.Join([]string{first.String()}); err == nil {
			t.Errorf("joined with key %v", wrong)
		}
	}
	for _, network := range []string{"udp", "tcp"} {
		conn, err := net.Dial(network, first.String())
		if err != nil {
			t.Fatal(err)
		}
		_, _ = conn.Write([]byte("\xf4\x06actord garbage"))
		_ = conn.Close()
	}
	newPort(t).start(t, "b", key, first.String())
	a.await(t, "b")
}

func TestGossipConnectionsStartWithTheMark(t *testing.T) {
	t.Parallel()
	seed := newPort(t)
	newPort(t).start(t, "a", nil, seed.String())
	conn, err := seed.listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	var first [1]byte
	if _, err := io.ReadFull(conn, first[:]); err != nil || first[0] != StreamMark {
		t.Errorf("first byte = %d, %v", first[0], err)
	}
}
