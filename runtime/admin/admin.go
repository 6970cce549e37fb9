package admin

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/actord/actord/runtime"
)

//go:embed assets
var assets embed.FS

// contentPolicy keeps the page to its own files, whatever a flow is called.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; base-uri 'none'"

// Option configures the handler.
type Option struct{ apply func(*handler) }

// WithReadiness adds a condition to /readyz. The node is ready while check
// returns nil, and the error says why it is not.
func WithReadiness(check func() error) Option {
	return Option{func(h *handler) { h.checks = append(h.checks, check) }}
}

// WithPicture adds a picture of your own to the dashboard. An open dashboard
// calls draw about once a second, for an SVG document.
func WithPicture(title string, draw func(io.Writer) error) Option {
	return Option{func(h *handler) { h.pictures = append(h.pictures, picture{title, draw}) }}
}

type picture struct {
	title string
	draw  func(io.Writer) error
}

type handler struct {
	node      *runtime.Node
	monitor   *runtime.Monitor
	recorder  *recorder
	checks    []func() error
	pictures  []picture
	routes    map[string]http.HandlerFunc
	capturing sync.Mutex
}

// New returns a handler for these paths:
//
//	/            the dashboard
//	/api/status  a [Status], as JSON
//	/api/capture the flows as a scenario file, measured for ?for=10s
//	/metrics     metrics, in Prometheus's format
//	/healthz     200 while the process answers
//	/readyz      200, or 503 with the reason, such as a failed or stalled job
//
// Mount it under any prefix of an [http.ServeMux], such as "/debug/actord/".
// With another router, or a prefix that has wildcards, use [http.StripPrefix].
//
// It reads the node's report once a second, until ctx ends. Call it before
// deploying, so that it sees the first messages.
func New(ctx context.Context, node *runtime.Node, opts ...Option) http.Handler {
	h := &handler{node: node, monitor: node.Monitor(), recorder: newRecorder(node)}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(h)
		}
	}
	h.routes = map[string]http.HandlerFunc{
		"":               serveIndex,
		"api/status":     func(w http.ResponseWriter, _ *http.Request) { serveJSON(w, h.status(h.recorder.window())) },
		"api/capture":    h.serveCapture,
		"view/dashboard": func(w http.ResponseWriter, _ *http.Request) { serveJSON(w, h.view()) },
		"metrics":        h.monitor.Metrics().ServeHTTP,
		"healthz":        func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") },
		"readyz":         h.serveReadiness,
	}
	for i, p := range h.pictures {
		h.routes[picturePath(i)] = p.serve
	}
	go h.recorder.run(ctx)
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the admin handler is read-only", http.StatusMethodNotAllowed)
		return
	}
	name := route(r)
	if serve, ok := h.routes[name]; ok {
		serve(w, r)
	} else if file, err := fs.Stat(assets, name); err == nil && !file.IsDir() {
		http.ServeFileFS(w, r, assets, name)
	} else {
		http.NotFound(w, r)
	}
}

// route returns the request's path below where the handler is mounted.
func route(r *http.Request) string {
	if i := strings.IndexByte(r.Pattern, '/'); i >= 0 && strings.HasSuffix(r.Pattern, "/") {
		if rest, ok := strings.CutPrefix(r.URL.Path, r.Pattern[i:]); ok {
			return rest
		}
	}
	return strings.TrimPrefix(r.URL.Path, "/")
}

func serveIndex(w http.ResponseWriter, r *http.Request) {
	// The page's links are relative, so its own address must end in a slash.
	if asked, err := url.ParseRequestURI(r.RequestURI); err == nil && asked.Path != "" && !strings.HasSuffix(asked.Path, "/") {
		w.Header().Set("Location", "./"+path.Base(asked.EscapedPath())+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	http.ServeFileFS(w, r, assets, "assets/dashboard.html")
}

func (h *handler) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if err := h.readiness(h.node.Report()); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func serveJSON(w http.ResponseWriter, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(body, '\n')) // the client has gone
}

func picturePath(index int) string { return fmt.Sprintf("view/picture/%d.svg", index) }

func (p picture) serve(w http.ResponseWriter, _ *http.Request) {
	var svg bytes.Buffer
	if err := p.draw(&svg); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "image/svg+xml")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; sandbox")
	_, _ = svg.WriteTo(w) // the client has gone
}
