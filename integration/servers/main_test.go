// Package servers_test tests connectors and clusters against the servers that .ci/servers runs, if ACTORD_SERVERS
// names their directory. Otherwise Kafka is a fake in this process, and the tests that need more skip.
package servers_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// serversDir is empty unless the real servers are to be used.
var serversDir = os.Getenv("ACTORD_SERVERS")

func TestMain(m *testing.M) {
	if described := os.Getenv(jobVariable); described != "" {
		runChild(described)
	}
	if described := os.Getenv(nodeVariable); described != "" {
		runNode(described)
	}
	m.Run()
}

func needServers(tb testing.TB) {
	tb.Helper()
	if serversDir == "" {
		tb.Skip("it needs the real servers; see .ci/servers")
	}
}

// address returns that of one of the script's ports.
func address(index int) string {
	first := must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(serversDir, "port")))))))
	return fmt.Sprint("127.0.0.1:", first+index)
}

func control(tb testing.TB, action, server string) {
	tb.Helper()
	if out, err := exec.Command("../../.ci/servers", action, server).CombinedOutput(); err != nil {
		tb.Fatalf("%s %s: %v\n%s", action, server, err, out)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(tb testing.TB, err error) {
	if tb.Helper(); err != nil {
		tb.Fatal(err)
	}
}

func mustSay(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error should say %q, and is: %v", part, err)
		}
	}
}

// mustHave compares in any order.
func mustHave(t *testing.T, got []string, want ...string) {
	t.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	if i < max(len(got), len(want)) {
		t.Fatalf("got %d values, and want %d; they part at %.30q and %.30q", len(got), len(want), got[i:min(i+5, len(got))], want[i:min(i+5, len(want))])
	}
}

// unique returns a name that no other test has used on the servers.
func unique() string { return "t" + strings.ToLower(rand.Text()[:12]) }

const patience = 3 * time.Minute

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("still not so after %v: %s", patience, what)
		}
	}
}

func durableFlow(name string, opts ...flow.FlowOption) *flow.Flow {
	return flow.New(name, qos.Linear(1), append(opts, flow.Durable(flow.CheckpointEvery(20*time.Millisecond)))...)
}

func mapped[T, U any](in flow.Stream[T], name string, convert func(T) U) flow.Stream[U] {
	return flow.Map(in, name, func(_ context.Context, v T) (U, error) { return convert(v), nil })
}

func run(dir string, f *flow.Flow) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := runtime.Run(ctx, []*flow.Flow{f}, runtime.WithDataDir(dir))
	return err
}

// start deploys a flow on a node of its own, which is stopped at once when the test ends.
func start(tb testing.TB, dir string, f *flow.Flow, opts ...runtime.Option) *runtime.Job {
	node := must(runtime.Start(tb.Context(), append(opts, runtime.WithDataDir(dir))...))
	tb.Cleanup(func() { _ = node.Shutdown(tb.Context()) })
	return must(node.Deploy(tb.Context(), f))
}

// collect returns the texts of what a stream has had so far in this run.
func collect[T any](in flow.Stream[T], text func(T) string) func() []string {
	out := new(fake.Destination[string])
	flow.CommitTo(mapped(in, "text", text), "out", out.Open, flow.NewDestination(unique()))
	return out.Values
}

// A replyLoser dials connections that are cut, while it is armed, just after they have sent a commit.
type replyLoser struct {
	isCommit func(sent []byte) bool
	armed    atomic.Bool
}

func (l *replyLoser) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &losingConn{Conn: conn, loser: l}, nil
}

func (l *replyLoser) Dial(network, address string) (net.Conn, error) {
	return l.DialContext(context.Background(), network, address)
}

type losingConn struct {
	net.Conn
	loser *replyLoser
	cut   atomic.Bool
}

func (c *losingConn) Write(b []byte) (int, error) {
	if c.loser.isCommit(b) && c.loser.armed.CompareAndSwap(true, false) {
		c.cut.Store(true)
	}
	return c.Conn.Write(b)
}

// Read waits for the reply, so that the commit has certainly been made, and then loses it.
func (c *losingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.cut.Load() {
		_ = c.Close()
		return 0, io.EOF
	}
	return n, err
}
