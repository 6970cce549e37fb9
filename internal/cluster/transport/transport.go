package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/actord/actord/internal/protoactor"
)

const (
	// maxFrame is the most bytes in a frame. A batch of them stays well under
	// gRPC's 4 MiB, past which the whole batch would be lost.
	maxFrame  = 64 << 10
	batchSize = 16

	// maxQueued bounds the bytes that wait for one peer.
	maxQueued = 4 << 20
	// frameCost is what a queued frame takes beyond its bytes.
	frameCost = 256

	// inboxName is the only actor that a peer may address.
	inboxName = "frames"

	handshakeTimeout = 5 * time.Second
)

// Config configures a transport.
type Config struct {
	Listen netip.AddrPort // port 0 takes a free one
	// Advertise is the address that peers dial. It defaults to Listen, and its
	// port to the one listened on.
	Advertise netip.AddrPort
	TLS       *tls.Config // nil for none
	Logger    *slog.Logger

	// Receive is given each frame, from several goroutines. It must not block.
	Receive func(frame []byte)
	// Divert, if set, takes over each connection whose first byte is DivertOn,
	// so that another protocol can share the port.
	Divert   func(net.Conn)
	DivertOn byte
}

// A Transport is a listening port and the connections to peers.
type Transport struct {
	config  Config
	system  *actor.ActorSystem
	remote  *remote.Remote
	bound   netip.AddrPort
	started chan struct{}
	closing context.Context
	close   context.CancelFunc
	readers sync.WaitGroup

	// sending is held for reading by whatever may have remote make an endpoint,
	// which panics once its supervisor has stopped.
	sending sync.RWMutex
	mu      sync.Mutex
	pipes   map[string]*pipe

	complaints complaints
}

// starting keeps two transports from setting gRPC's logger at once.
var starting sync.Mutex

// Listen starts a transport.
func Listen(config Config) (*Transport, error) {
	t := &Transport{config: config, started: make(chan struct{}), pipes: map[string]*pipe{}}
	t.closing, t.close = context.WithCancel(context.Background())
	t.system = protoactor.NewSystem(actor.WithDeadLetterThrottleInterval(time.Millisecond)) // its goroutine outlives Close by this long
	t.system.ProcessRegistry.Add(inbox(config.Receive), inboxName)
	t.remote = remote.NewRemote(t.system, t.remoteConfig())
	if err := t.start(); err != nil {
		t.close()
		return nil, err
	}
	t.system.EventStream.Subscribe(t.noteConnected) // after remote's own subscriber
	close(t.started)
	return t, nil
}

func (t *Transport) start() (err error) {
	starting.Lock()
	defer starting.Unlock()
	defer func() {
		if p := recover(); p != nil { // as when the port is taken
			err = fmt.Errorf("cannot serve on %s: %v", t.config.Listen, p)
		}
	}()
	t.remote.Start()
	bound, err := netip.ParseAddrPort(t.system.Address())
	t.bound = netip.AddrPortFrom(t.config.Listen.Addr(), bound.Port())
	if !t.config.Advertise.IsValid() {
		t.config.Advertise = t.bound
	} else if t.config.Advertise.Port() == 0 {
		t.config.Advertise = netip.AddrPortFrom(t.config.Advertise.Addr(), bound.Port())
	}
	return err
}

func (t *Transport) remoteConfig() *remote.Config {
	security := insecure.NewCredentials()
	if t.config.TLS != nil {
		security = credentials.NewTLS(t.config.TLS)
	}
	security = doorman{security, t}
	host := t.config.Listen.Addr().String()
	if t.config.Listen.Addr().Is6() {
		host = "[" + host + "]"
	}
	// Fixed windows, wider than a link ever fills, spare the pings with which
	// gRPC would size them.
	const window = 2 << 20
	config := remote.Configure(host, int(t.config.Listen.Port()),
		remote.WithEndpointWriterBatchSize(batchSize),
		remote.WithEndpointWriterQueueSize(1024),
		// Each of these three replaces an earlier call, so each is made once.
		remote.WithCallOptions(grpc.WaitForReady(true)),
		remote.WithServerOptions(
			grpc.Creds(security),
			grpc.ConnectionTimeout(handshakeTimeout),
			grpc.UnaryInterceptor(refuseUnary),
			grpc.StreamInterceptor(t.guard),
			grpc.MaxConcurrentStreams(4),
			grpc.WaitForHandlers(true),
			grpc.StaticStreamWindowSize(window),
			grpc.StaticConnWindowSize(window),
			grpc.KeepaliveParams(keepalive.ServerParameters{Time: 15 * time.Second, Timeout: 15 * time.Second}),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		),
		remote.WithDialOptions(
			grpc.WithTransportCredentials(security),
			grpc.WithContextDialer(t.dial), // which also keeps HTTPS_PROXY out of it
			grpc.WithStreamInterceptor(t.openPipe),
			grpc.WithStaticStreamWindowSize(window),
			grpc.WithStaticConnWindowSize(window),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 15 * time.Second, Timeout: 15 * time.Second}),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 200 * time.Millisecond},
				MinConnectTimeout: handshakeTimeout,
			}),
		),
	)
	config.MaxRetryCount = 1
	return config
}

// Bound returns the address listened on.
func (t *Transport) Bound() netip.AddrPort { return t.bound }

// Addr returns the address that peers dial.
func (t *Transport) Addr() netip.AddrPort { return t.config.Advertise }

// Errors of [Transport.Send].
var (
	errClosed    = errors.New("the transport is closed")
	errCongested = errors.New("too much is waiting for this peer")
)

// Send queues a frame, which must not change afterwards. It does not wait for
// the network. Without an error the frame may still be lost.
func (t *Transport) Send(to netip.AddrPort, frame []byte) error {
	if len(frame) > maxFrame || !to.IsValid() {
		return fmt.Errorf("cannot send %d bytes to %s: a frame needs an address, and at most %d bytes", len(frame), to, maxFrame)
	}
	t.sending.RLock()
	defer t.sending.RUnlock()
	if t.closing.Err() != nil {
		return errClosed
	}
	p := t.pipeTo(to.String())
	if cost := int64(len(frame) + frameCost); p.queued.Add(cost) > maxQueued {
		p.queued.Add(-cost)
		return errCongested
	}
	t.remote.SendMessage(p.inbox, nil, &wrapperspb.BytesValue{Value: frame}, nil, 0)
	return nil
}

// Redial drops the connection to a peer. After a partition a new one is made
// long before TCP would have retried the old.
func (t *Transport) Redial(to netip.AddrPort) {
	if p := t.find(to.String()); p != nil {
		p.hangUp()
	}
}

// Forget frees the connection to a peer, and drops the frames that wait for it.
func (t *Transport) Forget(to netip.AddrPort) {
	t.sending.Lock()
	defer t.sending.Unlock()
	t.forget(to.String())
}

func (t *Transport) forget(address string) {
	p := t.find(address)
	if p == nil {
		return
	}
	// remote makes the endpoint anew if it hears that it connected after it
	// was terminated. Neither wait is on the network.
	<-p.connected
	p.cancel()
	t.system.EventStream.Publish(&remote.EndpointTerminatedEvent{Address: address})
	<-p.closed
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.pipes, address)
}

// Close stops the transport, without flushing. remote's graceful shutdown does
// not flush either, and panics when two nodes stop together.
func (t *Transport) Close() {
	t.sending.Lock()
	if t.closing.Err() != nil {
		t.sending.Unlock()
		return
	}
	t.close()
	for address := range t.pipes {
		t.forget(address)
	}
	t.sending.Unlock()

	t.remote.Shutdown(false)
	for _, name := range []string{"EndpointSupervisor", "activator"} {
		_ = t.system.Root.StopFuture(t.system.NewLocalPID(name)).Wait() // it fails only by timing out
	}
	t.readers.Wait()
	t.system.Shutdown()
}

// An inbox hands frames on from the goroutine that read them. A mailbox would
// add a hop, and a queue without a bound.
type inbox func(frame []byte)

func (receive inbox) SendUserMessage(_ *actor.PID, message any) {
	if frame, ok := message.(*wrapperspb.BytesValue); ok {
		receive(frame.Value)
	}
}

func (inbox) SendSystemMessage(*actor.PID, any) {}
func (inbox) Stop(*actor.PID)                   {}
