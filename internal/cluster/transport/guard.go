package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

const frameType = "google.protobuf.BytesValue"

// refuseUnary stands before remote's two unary calls, both of which panic.
func refuseUnary(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
	return nil, status.Error(codes.Unimplemented, "this port serves only links between actord nodes")
}

func (t *Transport) guard(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	<-t.started
	defer func() {
		if p := recover(); p != nil {
			t.config.Logger.Error("a frame from a peer caused a panic", "panic", p)
			err = status.Error(codes.Internal, "the frame could not be handled")
		}
	}()
	return handle(server, guardedStream{stream, t})
}

// A guardedStream ends at the first message that is not frames for our inbox.
type guardedStream struct {
	grpc.ServerStream
	transport *Transport
}

func (s guardedStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	message := m.(*remote.RemoteMessage)
	if message.GetConnectRequest().GetServerConnection() != nil {
		return nil
	}
	if err := s.transport.admit(message.GetMessageBatch()); err != nil {
		if from, ok := peer.FromContext(s.Context()); ok {
			s.transport.complain("refused a message", from.Addr.String(), err)
		}
		return status.Error(codes.PermissionDenied, err.Error())
	}
	return nil
}

func (t *Transport) admit(batch *remote.MessageBatch) error {
	if batch == nil {
		return errors.New("it is not a batch")
	}
	if len(batch.TypeNames) != 1 || batch.TypeNames[0] != frameType {
		return errors.New("it holds something other than frames")
	}
	if len(batch.Targets) != 1 || len(batch.Senders) != 0 {
		return errors.New("it names an actor")
	}
	// Later versions of Proto.Actor have only IDs here. A user who upgrades it must still be able to build this.
	id, _ := any(batch.Targets[0]).(string)
	if target, isPID := any(batch.Targets[0]).(*actor.PID); isPID && target.GetId() == inboxName {
		if target.Address != t.Addr().String() {
			return fmt.Errorf("it is for %.64q, and this node advertises %s", target.Address, t.Addr())
		}
		id, target.Address = target.Id, t.system.Address() // remote would relay to any other
	}
	if id != inboxName {
		return errors.New("it names an actor")
	}
	for _, e := range batch.Envelopes {
		if e.TypeId != 0 || e.Target != 0 || e.Sender != 0 || e.SerializerId != 0 || e.MessageHeader != nil || e.TargetRequestId != 0 {
			return errors.New("it has a malformed envelope")
		}
	}
	return nil
}

// A doorman sends connections of the other protocol aside, and reports
// handshakes that fail, which gRPC would keep to itself.
type doorman struct {
	credentials.TransportCredentials
	transport *Transport
}

func (d doorman) Clone() credentials.TransportCredentials {
	return doorman{d.TransportCredentials.Clone(), d.transport}
}

func (d doorman) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := d.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil && ctx.Err() == nil {
		d.transport.complain("could not secure a connection", authority, err)
	}
	return conn, info, err
}

func (d doorman) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	t := d.transport
	// A caller that says nothing would hold up Close until it timed out.
	defer context.AfterFunc(t.closing, func() { _ = raw.Close() })()
	peeked := &peekedConn{Conn: raw, first: make([]byte, 1)}
	if _, err := io.ReadFull(raw, peeked.first); err != nil {
		return nil, nil, err
	}
	if t.config.Divert != nil && peeked.first[0] == t.config.DivertOn {
		// gRPC clears the deadline on return, so stay until the guest is done.
		guest := &divertedConn{Conn: peeked}
		var done context.Context
		done, guest.done = context.WithTimeout(t.closing, 2*handshakeTimeout)
		defer guest.done()
		t.config.Divert(guest)
		<-done.Done()
		return nil, nil, io.EOF
	}
	conn, info, err := d.TransportCredentials.ServerHandshake(peeked)
	if err != nil {
		t.complain("refused a connection", raw.RemoteAddr().String(), err)
	}
	return conn, info, err
}

type peekedConn struct {
	net.Conn
	first []byte
}

func (c *peekedConn) Read(b []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.first)
	c.first = c.first[n:]
	return n, nil
}

type divertedConn struct {
	net.Conn
	done context.CancelFunc
}

func (c *divertedConn) Close() error {
	defer c.done()
	return c.Conn.Close()
}

// complaints keeps a persistent stranger from filling the log.
type complaints struct {
	mu   sync.Mutex
	last time.Time
}

func (t *Transport) complain(what, address string, err error) {
	c := &t.complaints
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.closing.Err() == nil && time.Since(c.last) > 10*time.Second {
		c.last = time.Now()
		t.config.Logger.Warn(what, "peer", address, "error", err)
	}
}
