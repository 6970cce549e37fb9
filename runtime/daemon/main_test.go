package daemon

import (
	"bytes"
	"context"
	"flag"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/actord/actord/runtime"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override it
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "ACTORD_") || strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// A transcript is output that may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// A process is the command, running in the background with signals of its own.
type process struct {
	stdout, stderr transcript
	signals        chan os.Signal
	exit           chan int
}

func launch(ctx context.Context, args string, setup func(context.Context, *runtime.Node) error, opts ...Option) *process {
	p := &process{signals: make(chan os.Signal, 2), exit: make(chan int, 1)}
	c := &command{name: "prog", stdout: &p.stdout, stderr: &p.stderr, setup: setup}
	for _, opt := range opts {
		opt.apply(c)
	}
	go func() { p.exit <- c.run(ctx, strings.Fields(args), p.signals) }()
	return p
}

func (p *process) wantExit(t *testing.T, status int, says string) {
	t.Helper()
	if got := <-p.exit; got != status || !strings.Contains(p.stdout.String()+p.stderr.String(), says) {
		t.Errorf("exit %d, want %d and %q, in\n%s%s", got, status, says, &p.stdout, &p.stderr)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("still waiting for", what)
		}
	}
}
