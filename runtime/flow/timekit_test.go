package flow_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// event is a value with a key and a time, in seconds from 1970.
type event struct {
	Key    string
	Second int
	ID     int
}

func (e event) key() string     { return e.Key }
func (e event) time() time.Time { return time.Unix(int64(e.Second), 0) }

func eventsAt(key string, seconds ...int) (events []event) {
	for i, second := range seconds {
		events = append(events, event{key, second, i})
	}
	return events
}

func timeFlow(opts ...flow.FlowOption) *flow.Flow { return flow.New("test", qos.Linear(1), opts...) }

func byEventTime(in flow.Stream[event], lateness time.Duration, opts ...flow.Option) flow.Keyed[string, event] {
	return flow.KeyBy(flow.EventTime(in, event.time, lateness, opts...), event.key)
}

// secondsPane lists the seconds of the values in a window.
type secondsPane = flow.Pane[string, []int]

func listSeconds(seconds []int, e event) []int { return append(seconds, e.Second) }

func describePane(p secondsPane) string {
	return fmt.Sprintf("%s %d..%d %v", p.Key, p.Start.Unix(), p.End.Unix(), p.Value)
}

// record is what has reached a sink, as text.
type record struct {
	mu    sync.Mutex
	lines []string
}

func recordAs[T any](in flow.Stream[T], name string, describe func(T) string, opts ...flow.Option) *record {
	r := new(record)
	flow.Sink(in, name, func(_ context.Context, v T) error { r.add(describe(v)); return nil }, opts...)
	return r
}

func recordValues[T any](in flow.Stream[T]) *record {
	return recordAs(in, "out", func(v T) string { return fmt.Sprint(v) })
}

func recordPanes(in flow.Keyed[string, event], w flow.Windows, opts ...flow.Option) *record {
	return recordAs(flow.Window(in, "window", w, listSeconds, opts...), "out", describePane)
}

func (r *record) add(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, line)
}

func (r *record) take() (lines []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines, r.lines = r.lines, nil
	return lines
}

// expect lets the flow settle, and checks what has come since it was last called.
func (r *record) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	if got := r.take(); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// inVirtualTime runs a subtest in a bubble.
func inVirtualTime(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func runToEnd(t testing.TB, f *flow.Flow) runtime.FlowReport {
	t.Helper()
	report, err := runtime.Run(t.Context(), []*flow.Flow{f})
	if err != nil {
		t.Fatal(err)
	}
	return report.Flows[0]
}

// startJob deploys a flow on a node that lasts as long as the test.
func startJob(t *testing.T, f *flow.Flow) *runtime.Job {
	t.Helper()
	node, err := runtime.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Shutdown(t.Context()) }) // which has ended, so jobs are cancelled
	job, err := node.Deploy(t.Context(), f)
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func drainJob(t *testing.T, job *runtime.Job) {
	t.Helper()
	if err := job.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func stageNamed(report runtime.FlowReport, name string) runtime.StageReport {
	return report.Stages[slices.IndexFunc(report.Stages, func(s runtime.StageReport) bool { return s.Name == name })]
}

// tap is a source that a test feeds by hand, and that records its acknowledgements.
type tap struct {
	flow.Stream[event]
	events chan event
	acks   record
}

func newTap(f *flow.Flow, name string, opts ...flow.Option) *tap {
	p := &tap{events: make(chan event)}
	p.Stream = flow.Source(f, name, func(ctx context.Context, e *flow.Emitter[event]) error {
		for {
			select {
			case v, open := <-p.events:
				if !open {
					return nil
				}
				if err := e.EmitAck(ctx, v, time.Time{}, func(err error) { p.acks.add(fmt.Sprint(v.Second, " ", err)) }); err != nil {
					return err
				}
			case <-ctx.Done():
				return nil
			}
		}
	}, opts...)
	return p
}

func (p *tap) send(key string, seconds ...int) {
	for _, e := range eventsAt(key, seconds...) {
		p.events <- e
		synctest.Wait()
	}
}
