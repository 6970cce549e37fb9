package admin

import (
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may override it
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startNode(t *testing.T, opts ...runtime.Option) *runtime.Node {
	node := must(runtime.Start(t.Context(), opts...))
	t.Cleanup(func() {
		if err := node.Shutdown(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return node
}

// ticking emits ten messages a second. Each takes its sink the time that work gives.
func ticking(name, sink string, work func() time.Duration, opts ...flow.Option) *flow.Flow {
	f := flow.New(name, qos.Deadline(20*time.Millisecond, 100))
	ticks := flow.Source(f, "ticks", func(ctx context.Context, out *flow.Emitter[int]) error {
		for range time.Tick(100 * time.Millisecond) {
			if err := out.Emit(ctx, 0); err != nil {
				return err
			}
		}
		return nil
	})
	flow.Sink(flow.Filter(ticks, "keep", func(int) bool { return true }), sink, func(context.Context, int) error {
		time.Sleep(work())
		return nil
	}, opts...)
	return f
}

func get(h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

func getJSON[T any](t *testing.T, h http.Handler, path string) (value T) {
	t.Helper()
	w := get(h, path)
	if err := json.Unmarshal(w.Body.Bytes(), &value); err != nil {
		t.Fatalf("%s: %v in %q", path, err, w.Body)
	}
	return value
}
