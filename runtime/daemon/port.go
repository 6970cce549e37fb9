package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/actord/actord/internal/wake"
)

// An adminPort is the listener behind --admin. It is nil if that is off.
type adminPort struct {
	listener net.Listener
	host     string // as the user gave it
	server   http.Server
	watched  atomic.Pointer[time.Time] // when a dashboard last asked
}

func openAdminPort(s *settings, logger *slog.Logger) (*adminPort, error) {
	if s.admin == "" {
		return nil, nil
	}
	host, _, _ := net.SplitHostPort(s.admin) // parseAdmin has checked it
	listener, err := net.Listen("tcp", s.admin)
	if err != nil && !s.given("admin") {
		// Most likely a second node on this machine, which is no reason to refuse to start.
		logger.Warn("the default admin address is not free, so another port is used; choose one with --admin", "error", err)
		listener, err = net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	if err != nil {
		return nil, fmt.Errorf("--admin: %w", err)
	}
	p := &adminPort{listener: listener, host: host, server: http.Server{
		ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}}
	if !p.onLoopback() {
		logger.Warn("the admin port has no authentication, and other machines can reach it", "address", listener.Addr().String())
	}
	return p, nil
}

func (p *adminPort) onLoopback() bool { return p.listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

func (p *adminPort) url() string { return "http://" + p.listener.Addr().String() + "/" }

func (p *adminPort) serve(handler http.Handler) {
	p.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/view/dashboard" {
			p.watched.Store(new(time.Now()))
		}
		handler.ServeHTTP(w, r)
	})
	if p.onLoopback() {
		p.server.Handler = localNamesOnly(p.host, p.server.Handler)
	}
	go p.server.Serve(p.listener) //nolint:errcheck // it returns when close is called
}

// close first gives an open dashboard time for one more look, so that it can tell an end from a crash.
func (p *adminPort) close(abort context.Context) {
	const look = 1500 * time.Millisecond
	if p == nil {
		return
	}
	if at := p.watched.Load(); at != nil && time.Since(*at) < 2*look {
		wake.Sleep(abort, look)
	}
	_, _ = p.server.Close(), p.listener.Close() // nothing is left to lose
}

// localNamesOnly keeps a web page from reading a loopback port by pointing a
// name of its own at it.
func localNamesOnly(given string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = strings.Trim(r.Host, "[]")
		}
		_, notIP := netip.ParseAddr(host)
		if notIP != nil && host != "" && !strings.EqualFold(host, "localhost") && !strings.EqualFold(host, given) {
			http.Error(w, "on loopback, the admin port answers only to localhost or an IP address in the Host header", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
