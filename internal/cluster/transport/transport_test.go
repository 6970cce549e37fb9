package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/actord/actord/internal/cluster/certs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// alone runs the calling test in a process of its own, and reports whether this
// is that process. Starting remote races with any gRPC call that came before,
// so a test must also start all its transports before it uses one.
func alone(t *testing.T) bool {
	const mark = "ACTORD_TEST_ALONE"
	if os.Getenv(mark) != "" {
		return true
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m", "-test.v")
	cmd.Env = append(os.Environ(), mark+"=1", "GORACE=atexit_sleep_ms=0")
	if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

var loopback = netip.MustParseAddrPort("127.0.0.1:0")

type end struct {
	*Transport
	frames chan []byte
	log    chan string
}

func (e end) Write(line []byte) (int, error) {
	select {
	case e.log <- string(line):
	default:
	}
	return len(line), nil
}

func listen(t testing.TB, config Config) end {
	t.Helper()
	e := end{frames: make(chan []byte, 4096), log: make(chan string, 8)}
	config.Listen = loopback
	config.Logger = slog.New(slog.NewTextHandler(e, nil))
	config.Receive = func(frame []byte) {
		if string(frame) == "panic" {
			panic("on purpose")
		}
		select {
		case e.frames <- frame:
		default:
		}
	}
	diverted := make(chan []byte)
	config.DivertOn, config.Divert = '!', func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		_ = conn.Close()
		diverted <- all
	}
	var err error
	if e.Transport, err = Listen(config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	// This also waits until the server has done with gRPC's logger.
	e.say(t, "!gossip")
	if got := <-diverted; string(got) != "!gossip" {
		t.Fatalf("diverted %q", got)
	}
	return e
}

func (e end) say(t testing.TB, text string) {
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(e.Bound()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if _, _ = conn.Write([]byte(text)); text != "" {
		_ = conn.CloseWrite()
	}
}

// forward joins the listener's next connection to an end.
func forward(listener net.Listener, to end) {
	near, err := listener.Accept()
	if err != nil {
		return
	}
	defer func() { _ = near.Close() }()
	far, err := net.Dial("tcp", to.Bound().String())
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}

// reach sends until a frame gets through, as a link does.
func (e end) reach(t *testing.T, to end) {
	t.Helper()
	for range 6000 {
		_ = e.Send(to.Addr(), []byte("hello"))
		select {
		case frame := <-to.frames:
			if string(frame) != "hello" {
				t.Fatalf("got %.20q", frame)
			}
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
	t.Fatal("no frame got through")
}

// mute returns a port that takes connections and says nothing, like a frozen process.
func mute(t *testing.T) (*net.TCPListener, netip.AddrPort) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(loopback))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

func TestABurstOfFullFramesArrivesInOrder(t *testing.T) {
	if !alone(t) {
		return
	}
	a, b := listen(t, Config{}), listen(t, Config{})
	const count = 200 // three times what gRPC takes in one message
	for i := 0; i < count; runtime.Gosched() {
		if a.Send(b.Addr(), bytes.Repeat([]byte{byte(i)}, maxFrame)) == nil {
			i++
		}
	}
	for i := range count {
		if frame := <-b.frames; len(frame) != maxFrame || frame[0] != byte(i) {
			t.Fatalf("frame %d is %d bytes of %d", i, len(frame), frame[0])
		}
	}
	if err := a.Send(b.Addr(), make([]byte, maxFrame+1)); err == nil {
		t.Error("an oversized frame was taken")
	}
}

func TestSendingResumesAtThePeersSuccessor(t *testing.T) {
	if !alone(t) {
		return
	}
	listener, address := mute(t)
	a, first, second := listen(t, Config{}), listen(t, Config{Advertise: address}), listen(t, Config{Advertise: address})
	go func() {
		forward(listener, first)
		forward(listener, second)
	}()
	a.reach(t, first)
	first.Close()
	a.reach(t, second)
}

func TestSendingResumesAfterRedialAndForget(t *testing.T) {
	if !alone(t) {
		return
	}
	a, b := listen(t, Config{}), listen(t, Config{})
	for _, upset := range []func(netip.AddrPort){a.Redial, a.Forget, a.Forget, a.Redial} {
		a.reach(t, b)
		upset(b.Addr())
	}
	a.reach(t, b)
}

func TestAFrozenPeerCostsBoundedMemory(t *testing.T) {
	if !alone(t) {
		return
	}
	a := listen(t, Config{})
	_, frozen := mute(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	frame, taken := make([]byte, 1024), 0
	for range 10_000 {
		if err := a.Send(frozen, frame); err == nil {
			taken++
		} else if !errors.Is(err, errCongested) {
			t.Fatal(err)
		}
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; taken*len(frame) > maxQueued || allocated > 8<<20 {
		t.Errorf("took %d frames, and allocated %d bytes", taken, allocated)
	}
}

func TestFailedDialsLeakNothing(t *testing.T) {
	if !alone(t) {
		return
	}
	a := listen(t, Config{})
	listener, rude := mute(t)
	_ = a.Send(rude, nil)
	for range 6 {
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.Close()
	}
	a.Close()
	goleak.VerifyNone(t)
}

func TestATakenPortIsAnError(t *testing.T) {
	if !alone(t) {
		return
	}
	_, taken := mute(t)
	if _, err := Listen(Config{Listen: taken}); err == nil || !strings.Contains(err.Error(), taken.String()) {
		t.Errorf("error = %v", err)
	}
}

func TestTwoBusyNodesStopTogether(t *testing.T) {
	if !alone(t) {
		return
	}
	var pairs [3][2]end
	for i := range pairs {
		pairs[i] = [2]end{listen(t, Config{}), listen(t, Config{})}
	}
	for _, ends := range pairs {
		ends[0].reach(t, ends[1])
		var all sync.WaitGroup
		for i, e := range ends {
			all.Go(func() {
				for !errors.Is(e.Send(ends[1-i].Addr(), []byte("hello")), errClosed) {
					runtime.Gosched()
				}
			})
			all.Go(e.Close)
		}
		all.Wait()
	}
	goleak.VerifyNone(t)
}

func TestOnlyFramesForThisNodeAreAdmitted(t *testing.T) {
	if !alone(t) {
		return
	}
	a, b, third := listen(t, Config{}), listen(t, Config{}), listen(t, Config{})
	conn, err := grpc.NewClient("passthrough:///"+b.Addr().String(), grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	client := remote.NewRemotingClient(conn)
	_, listErr := client.ListProcesses(t.Context(), &remote.ListProcessesRequest{})
	_, diagnoseErr := client.GetProcessDiagnostics(t.Context(), &remote.GetProcessDiagnosticsRequest{})
	if status.Code(listErr) != codes.Unimplemented || status.Code(diagnoseErr) != codes.Unimplemented {
		t.Errorf("unary calls gave %v and %v", listErr, diagnoseErr)
	}

	for name, c := range map[string]struct {
		spoil func(*remote.MessageBatch)
		want  codes.Code
	}{
		"an unknown type": {func(m *remote.MessageBatch) { m.TypeNames[0] = "no.Such" }, codes.PermissionDenied},
		"stopping an actor": {func(m *remote.MessageBatch) {
			m.TypeNames[0], m.Targets[0].Id = "actor.Stop", "EndpointSupervisor"
		}, codes.PermissionDenied},
		"another actor":        {func(m *remote.MessageBatch) { m.Targets[0].Id = "activator" }, codes.PermissionDenied},
		"a relay":              {func(m *remote.MessageBatch) { m.Targets[0].Address = third.Addr().String() }, codes.PermissionDenied},
		"an index too high":    {func(m *remote.MessageBatch) { m.Envelopes[0].Target = 9 }, codes.PermissionDenied},
		"another serializer":   {func(m *remote.MessageBatch) { m.Envelopes[0].SerializerId = 9 }, codes.PermissionDenied},
		"a panic in a handler": {func(m *remote.MessageBatch) { m.Envelopes[0].MessageData = []byte("\x0a\x05panic") }, codes.Internal},
	} {
		batch := &remote.MessageBatch{
			TypeNames: []string{frameType},
			Targets:   []*actor.PID{actor.NewPID(b.Addr().String(), inboxName)},
			Envelopes: []*remote.MessageEnvelope{{}},
		}
		c.spoil(batch)
		stream, err := client.Receive(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		_ = stream.Send(&remote.RemoteMessage{MessageType: &remote.RemoteMessage_MessageBatch{MessageBatch: batch}})
		if _, err := stream.Recv(); status.Code(err) != c.want {
			t.Errorf("%s gave %v, want %v", name, err, c.want)
		}
	}
	a.reach(t, b)
	b.reach(t, third)
}

func TestGarbageAndSilenceOnThePortAreHarmless(t *testing.T) {
	if !alone(t) {
		return
	}
	a, b := listen(t, Config{}), listen(t, Config{})
	for _, garbage := range []string{"", "GET / HTTP/1.1\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\xff\xff\xff\xff\xff\xff\xff\xff\xff"} {
		b.say(t, garbage)
	}
	a.reach(t, b)
}

func credentialsOf(t *testing.T, nodes ...string) (all []*tls.Config) {
	dir := t.TempDir()
	if _, err := certs.Issue(dir, nodes...); err != nil {
		t.Fatal(err)
	}
	for _, node := range nodes {
		c, err := certs.Load(dir, node)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, c.TLS)
	}
	return all
}

func TestMutualTLSRefusesStrangers(t *testing.T) {
	if !alone(t) {
		return
	}
	ours, theirs := credentialsOf(t, "a", "b"), credentialsOf(t, "a")[0]
	anonymous, foreign := ours[0].Clone(), ours[0].Clone()
	anonymous.Certificates = nil
	foreign.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &theirs.Certificates[0], nil }
	a, impostor := listen(t, Config{TLS: ours[0]}), listen(t, Config{TLS: theirs})
	pairs := map[string][2]end{}
	for name, config := range map[string]*tls.Config{"no TLS": nil, "no certificate": anonymous, "another authority": foreign} {
		pairs[name] = [2]end{listen(t, Config{TLS: config}), listen(t, Config{TLS: ours[1]})}
	}
	for name, pair := range pairs {
		stranger, b := pair[0], pair[1]
		_ = stranger.Send(b.Addr(), []byte("intruder"))
		if line := <-b.log; !strings.Contains(line, "refused a connection") {
			t.Errorf("%s: logged %s", name, line)
		}
		a.reach(t, b)
		stranger.Close()
	}

	_ = a.Send(impostor.Addr(), []byte("secret"))
	if line := <-a.log; !strings.Contains(line, "unknown authority") || len(impostor.frames) > 0 {
		t.Errorf("dialling an impostor logged %s", line)
	}
}
