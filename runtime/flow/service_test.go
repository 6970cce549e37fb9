package flow_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

var errRefusedCall = errors.New("refused")

// echoService answers a request with itself, twice, unless the request says otherwise.
func echoService(f *flow.Flow, opts ...flow.Option) *flow.Service[string, string] {
	return flow.NewService(f, "echo", func(requests flow.Stream[string]) flow.Stream[string] {
		return flow.FlatMap(requests, "answer", func(ctx context.Context, request string, emit func(string)) error {
			switch request {
			case "ignore":
			case "fail":
				return errRefusedCall
			case "hang":
				<-ctx.Done()
			default:
				emit(request)
				emit("again")
			}
			return nil
		}, opts...)
	})
}

func expectCall(ctx context.Context, t *testing.T, s *flow.Service[string, string], request string, wantErr error) {
	t.Helper()
	answer, err := s.Call(ctx, request)
	if !errors.Is(err, wantErr) || (err == nil && answer != request) {
		t.Errorf("Call(%q) = %q, %v; want the error %v", request, answer, err, wantErr)
	}
}

// callAside makes a call that is to return by the end of the test.
func callAside(t *testing.T, s *flow.Service[string, string], request string, wantErr error) {
	var call sync.WaitGroup
	call.Go(func() { expectCall(context.Background(), t, s, request, wantErr) })
	t.Cleanup(call.Wait)
	synctest.Wait()
}

func TestCallAlwaysReturns(t *testing.T) {
	inVirtualTime(t, "answered, filtered out or failed", func(t *testing.T) {
		f := timeFlow()
		s := echoService(f, flow.OnError(flow.Skip))
		startJob(t, f)
		expectCall(t.Context(), t, s, "ignore", flow.ErrNoAnswer)
		expectCall(t.Context(), t, s, "fail", errRefusedCall)
		expectCall(t.Context(), t, s, "hello", nil)
	})
	inVirtualTime(t, "dropped", func(t *testing.T) {
		f := timeFlow()
		s := echoService(f, flow.Queue(1), flow.OnFull(flow.DropNewest))
		job := startJob(t, f)
		callAside(t, s, "hang", flow.ErrDropped)
		callAside(t, s, "queued", flow.ErrDropped)
		expectCall(t.Context(), t, s, "one too many", flow.ErrDropped)
		job.Cancel()
	})
	inVirtualTime(t, "its context ends", func(t *testing.T) {
		f := timeFlow()
		s := echoService(f, flow.Queue(1))
		withTimeout := func(request string) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			expectCall(ctx, t, s, request, context.DeadlineExceeded)
		}
		withTimeout("before the flow is deployed")
		startJob(t, f)
		for _, request := range []string{"hang", "queued", "in line", "waiting for room"} {
			withTimeout(request)
		}
	})
	inVirtualTime(t, "its job is cancelled", func(t *testing.T) {
		f := timeFlow()
		s := echoService(f, flow.Queue(1))
		job := startJob(t, f)
		for _, request := range []string{"hang", "queued", "in line"} {
			callAside(t, s, request, flow.ErrDropped)
		}
		job.Cancel()
		expectCall(t.Context(), t, s, "after", flow.ErrClosed)
	})
	inVirtualTime(t, "its job fails", func(t *testing.T) {
		f := timeFlow()
		s := echoService(f)
		job := startJob(t, f)
		expectCall(t.Context(), t, s, "fail", errRefusedCall)
		_ = job.Wait(t.Context())
		expectCall(t.Context(), t, s, "after", flow.ErrClosed)
	})
	inVirtualTime(t, "its job drains, and is deployed again", func(t *testing.T) {
		f := timeFlow()
		s := echoService(f)
		callAside(t, s, "early", nil)
		for range 2 {
			job := startJob(t, f)
			expectCall(t.Context(), t, s, "hello", nil)
			synctest.Wait()
			drainJob(t, job)
			expectCall(t.Context(), t, s, "after", flow.ErrClosed)
		}
	})
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	f := timeFlow()
	s := echoService(f, flow.Parallel(3), flow.Unordered(), flow.Queue(4))
	older := startJob(t, f)
	newer := startJob(t, f)
	var callers sync.WaitGroup
	for i := range 16 {
		callers.Go(func() {
			for n := range 50 {
				expectCall(t.Context(), t, s, strings.Repeat("x", 50*i+n), nil)
			}
		})
	}
	drainJob(t, newer) // which leaves the calls to the older
	callers.Wait()
	if emitted := older.Report().Emitted + newer.Report().Emitted; emitted != 800 {
		t.Errorf("the two jobs got %d requests, want 800", emitted)
	}
}

func TestBatchAnswersEveryCallInIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		s := flow.NewService(f, "lookup", func(requests flow.Stream[int]) flow.Stream[[]int] {
			return flow.Batch(requests, "batch", 3, time.Second)
		})
		startJob(t, f)
		var callers sync.WaitGroup
		for request, size := range []int{3, 3, 3, 2, 2} {
			callers.Go(func() {
				if batch, err := s.Call(t.Context(), request); err != nil || len(batch) != size || batch[request%3] != request {
					t.Errorf("Call(%d) = %v, %v", request, batch, err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
	})
}

func TestWrongServices(t *testing.T) {
	type stream = flow.Stream[int]
	for want, build := range map[string]func(*flow.Flow, stream) stream{
		`"s.reply" reads a zero Stream`: func(*flow.Flow, stream) stream { return stream{} },
		`"s.reply" reads a stream that does not come of the requests`: func(f *flow.Flow, _ stream) stream {
			return flow.FromSlice(f, "other", []int{1})
		},
		`"s.reply" cannot tell whose answer is whose`: func(_ *flow.Flow, requests stream) stream {
			return flow.FlatMap(flow.Batch(requests, "batch", 2, 1), "apart", func(context.Context, []int, func(int)) error { return nil })
		},
		`cannot tell whose answer is whose once a batch or a pane`: func(_ *flow.Flow, requests stream) stream {
			gather := func(all []int, n int) []int { return append(all, n) }
			panes := flow.Window(flow.KeyBy(requests, func(int) bool { return true }), "gather", flow.Tumbling(time.Second), gather)
			return flow.FlatMap(panes, "apart", func(context.Context, flow.Pane[bool, []int], func(int)) error { return nil })
		},
	} {
		f := timeFlow()
		flow.NewService(f, "s", func(requests stream) stream { return build(f, requests) })
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		if _, err := runtime.Run(ctx, []*flow.Flow{f}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		cancel()
	}
}
