package transport

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"
)

// dialTimeout is short since TCP waits a second to repeat a lost SYN, and
// then twice that each time.
const dialTimeout = time.Second

// A pipe is the stream that remote's endpoint writer is given. It never fails:
// it opens real streams beneath, as often as it must.
//
// A writer that sees a failure sleeps for two seconds, leaks its connection,
// and has its endpoint replaced in a way that can also kill the replacement.
type pipe struct {
	transport *Transport
	inbox     *actor.PID
	queued    atomic.Int64 // bytes in the writer's mailbox
	ctx       context.Context
	cancel    context.CancelFunc
	connected chan struct{} // closed when remote has announced the endpoint
	closed    chan struct{} // closed when the writer has stopped

	// Only the writer uses these.
	open     func(context.Context) (grpc.ClientStream, error)
	greeting *remote.RemoteMessage
	stream   grpc.ClientStream
	broken   context.Context
	answered bool

	mu          sync.Mutex
	conn        net.Conn
	established bool
}

func (t *Transport) find(address string) *pipe {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pipes[address]
}

func (t *Transport) pipeTo(address string) *pipe {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.pipes[address]
	if p == nil {
		p = &pipe{transport: t, inbox: actor.NewPID(address, inboxName), connected: make(chan struct{}), closed: make(chan struct{})}
		p.ctx, p.cancel = context.WithCancel(t.closing)
		t.pipes[address] = p
	}
	return p
}

func (t *Transport) noteConnected(event any) {
	if e, ok := event.(*remote.EndpointConnectedEvent); ok {
		close(t.find(e.Address).connected)
	}
}

func (t *Transport) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if p := t.find(address); p != nil && err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.conn, p.established = conn, false
	}
	return conn, err
}

// hangUp spares a connection that is still shaking hands: on a slow machine
// it would never get to finish.
func (p *pipe) hangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.established {
		p.established = false
		_ = p.conn.Close()
	}
}

func (t *Transport) openPipe(_ context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	streamer grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	p := t.find(conn.Target())
	p.open = func(ctx context.Context) (grpc.ClientStream, error) {
		return streamer(ctx, desc, conn, method, options...)
	}
	return p, nil
}

// SendMsg sends a batch, or loses it.
func (p *pipe) SendMsg(m any) error {
	message := m.(*remote.RemoteMessage)
	batch := message.GetMessageBatch()
	if batch == nil {
		p.greeting = message
		return nil
	}
	if p.stream == nil || p.broken.Err() != nil {
		p.connect()
	}
	if p.stream != nil && p.stream.SendMsg(message) != nil {
		p.stream = nil
	}
	for _, envelope := range batch.Envelopes {
		p.queued.Add(-int64(frameLength(envelope.MessageData) + frameCost))
	}
	return nil
}

// frameLength returns the length of the bytes in an encoded BytesValue.
func frameLength(data []byte) int {
	if len(data) == 0 {
		return 0
	}
	frame, _ := protowire.ConsumeBytes(data[1:])
	return len(frame)
}

// connect waits until the peer can be reached, or the pipe is cancelled.
func (p *pipe) connect() {
	p.stream = nil
	ctx, cancel := context.WithCancel(p.ctx)
	stream, err := p.open(ctx)
	if err != nil || stream.SendMsg(p.greeting) != nil {
		cancel()
		return
	}
	p.stream, p.broken = stream, ctx
	p.mu.Lock()
	p.established = p.conn != nil
	p.mu.Unlock()
	p.transport.readers.Go(func() {
		defer cancel()
		for stream.RecvMsg(&remote.RemoteMessage{}) == nil {
			continue
		}
	})
}

// RecvMsg answers the writer's greeting, then waits for the end. io.EOF is the
// one error to which the writer does not react.
func (p *pipe) RecvMsg(m any) error {
	if p.answered {
		<-p.ctx.Done()
		return io.EOF
	}
	p.answered = true
	m.(*remote.RemoteMessage).MessageType = &remote.RemoteMessage_ConnectResponse{ConnectResponse: &remote.ConnectResponse{}}
	return nil
}

// CloseSend is called as the writer stops, just before it closes its connection.
func (p *pipe) CloseSend() error {
	close(p.closed)
	return nil
}

func (p *pipe) Context() context.Context     { return p.ctx }
func (p *pipe) Header() (metadata.MD, error) { return nil, nil }
func (p *pipe) Trailer() metadata.MD         { return nil }
