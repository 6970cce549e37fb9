package membership

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// StreamMark is the first byte of every gossip connection: memberlist's mark
// for a label. Neither TLS nor HTTP/2 starts with it, so they can share a port.
const StreamMark = 244

// A Network is the sockets of gossip: a UDP port of its own, and the TCP
// connections that the listener on the same port hands to it.
type Network struct {
	ctx       context.Context
	cancel    context.CancelFunc
	udp       *net.UDPConn
	advertise netip.AddrPort
	packets   chan *memberlist.Packet
	streams   chan net.Conn
	reader    sync.WaitGroup
}

// NewNetwork returns a network that is not bound yet.
func NewNetwork() *Network {
	n := &Network{packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// Bind opens the UDP port.
func (n *Network) Bind(address netip.AddrPort) (err error) {
	if n.udp, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(address)); err != nil {
		return err
	}
	n.reader.Go(n.read)
	return nil
}

func (n *Network) read() {
	buffer := make([]byte, 64<<10)
	for {
		size, from, err := n.udp.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || size == 0 {
			continue
		}
		select {
		case n.packets <- &memberlist.Packet{Buf: slices.Clone(buffer[:size]), From: from, Timestamp: time.Now()}:
		case <-n.ctx.Done():
			return
		}
	}
}

// Accept takes over a connection that began with [StreamMark].
func (n *Network) Accept(conn net.Conn) {
	select {
	case n.streams <- conn:
	case <-n.ctx.Done():
		_ = conn.Close()
	}
}

// Close closes the sockets.
func (n *Network) Close() {
	n.cancel()
	if n.udp != nil {
		_ = n.udp.Close()
	}
	n.reader.Wait()
}

// carrier is a Network as memberlist sees it. Nothing comes in until configured is closed.
type carrier struct {
	*Network
	configured <-chan struct{}
}

func (c carrier) PacketCh() <-chan *memberlist.Packet { <-c.configured; return c.packets }
func (c carrier) StreamCh() <-chan net.Conn           { <-c.configured; return c.streams }
func (c carrier) Shutdown() error                     { c.Close(); return nil }

func (c carrier) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return c.advertise.Addr().AsSlice(), int(c.advertise.Port()), nil
}

func (c carrier) WriteTo(packet []byte, address string) (time.Time, error) {
	if err := c.ctx.Err(); err != nil {
		return time.Time{}, err // a socket's error would have a late probe wait for its answer
	}
	to, err := netip.ParseAddrPort(address)
	if err == nil {
		_, err = c.udp.WriteToUDPAddrPort(packet, to)
	}
	return time.Now(), err
}

func (c carrier) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(c.ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return boundConn{conn, context.AfterFunc(c.ctx, func() { _ = conn.Close() })}, nil
}

// A boundConn closes with its network, so a frozen peer cannot hold up a stop.
type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}
