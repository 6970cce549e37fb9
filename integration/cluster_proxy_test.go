//go:build unix

package integration_test

import (
	"io"
	"net"
	"sync"
	"testing"
)

func listenOnBoth(t *testing.T) (net.Listener, net.PacketConn) {
	for {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		if udp, err := net.ListenPacket("udp", tcp.Addr().String()); err == nil {
			return tcp, udp
		}
		_ = tcp.Close()
	}
}

// A proxy gives a node an address that outlives it.
type proxy struct {
	tcp net.Listener
	udp net.PacketConn

	mu     sync.Mutex
	target string
	conns  []net.Conn
}

func newProxy(t *testing.T) *proxy {
	p := &proxy{}
	p.tcp, p.udp = listenOnBoth(t)
	t.Cleanup(func() { _, _ = p.tcp.Close(), p.udp.Close(); p.cut() })
	go func() {
		for conn, err := p.tcp.Accept(); err == nil; conn, err = p.tcp.Accept() {
			go p.serve(conn)
		}
	}()
	go func() {
		packet := make([]byte, 64<<10)
		for n, _, err := p.udp.ReadFrom(packet); err == nil; n, _, err = p.udp.ReadFrom(packet) {
			if to, err := net.ResolveUDPAddr("udp", p.leads()); err == nil && to.Port != 0 {
				_, _ = p.udp.WriteTo(packet[:n], to)
			}
		}
	}()
	return p
}

func (p *proxy) addr() string { return p.tcp.Addr().String() }

func (p *proxy) lead(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

func (p *proxy) leads() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.target
}

func (p *proxy) serve(near net.Conn) {
	defer func() { _ = near.Close() }()
	far, err := net.Dial("tcp", p.leads())
	if err != nil {
		return
	}
	p.mu.Lock()
	p.conns = append(p.conns, near, far)
	p.mu.Unlock()
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}

// cut resets every connection, losing whatever is in it.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
	p.conns = nil
}
