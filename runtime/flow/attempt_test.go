package flow_test

import (
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

var errBankIsDown = errors.New("the bank is down")

// waysToFail has each way in which a call can fail.
var waysToFail = map[string]func() error{
	"error":  func() error { return errBankIsDown },
	"panic":  func() error { panic(errBankIsDown) },
	"Goexit": func() error { goruntime.Goexit(); return nil },
}

// unlucky fails the first attempt at each thing, and every attempt at one that is hopeless.
type unlucky struct {
	fail  func() error
	tried map[string]bool
}

func (u *unlucky) attempt(what string, hopeless bool) error {
	if u.tried[what] && !hopeless {
		return nil
	}
	u.tried[what] = true
	return u.fail()
}

type wallet struct {
	total    int
	bySecond map[int]int
	payments []*int
	last     *int
}

func (w *wallet) pay(cents int) {
	if w.bySecond == nil {
		w.bySecond, w.last = map[int]int{}, new(int)
		w.payments = append(w.payments, w.last)
	}
	w.total += cents
	w.bySecond[cents]++
	*w.last += cents
}

func (w *wallet) String() string { return fmt.Sprint(w.total, w.bySecond, *w.payments[0]) }

func TestAFailedAttemptLeavesNoStateAndNoOutput(t *testing.T) {
	const hopeless = 7
	retry := []flow.Option{flow.Retry(2, time.Second), flow.OnError(flow.Skip)}
	wallets := []string{"1 map[1:1] 1", "3 map[1:1 2:1] 3", "7 map[1:1 2:1 4:1] 7"}
	process := func(opts ...flow.Option) func(flow.Stream[event], *unlucky) *record {
		return func(in flow.Stream[event], u *unlucky) *record {
			return recordValues(flow.Process(flow.KeyBy(in, event.key), "stage", func(_ context.Context, _ string, w *wallet, e event, emit func(string)) error {
				w.pay(e.Second)
				emit(w.String())
				return u.attempt(fmt.Sprint(e), e.Second == hopeless)
			}, append(opts, retry...)...))
		}
	}
	for name, c := range map[string]struct {
		build func(flow.Stream[event], *unlucky) *record
		want  []string
	}{
		"Process":            {process(), wallets},
		"Process with a TTL": {process(flow.StateTTL(time.Hour)), wallets},
		"Aggregate": {func(in flow.Stream[event], u *unlucky) *record {
			return recordValues(flow.Aggregate(flow.KeyBy(in, event.key), "stage", func(total *int, e event) *int {
				if total == nil {
					total = new(int)
				}
				*total += e.Second
				if err := u.attempt(fmt.Sprint(e), e.Second == hopeless); err != nil {
					panic(err)
				}
				if e.Second == 4 && *total != 7 {
					t.Errorf("the total is %d", *total)
				}
				return total
			}, retry...))
		}, nil},
		"FlatMap": {func(in flow.Stream[event], u *unlucky) *record {
			return recordValues(flow.FlatMap(in, "stage", func(_ context.Context, e event, emit func(int)) error {
				emit(e.Second)
				return u.attempt(fmt.Sprint(e), e.Second == hopeless)
			}, retry...))
		}, []string{"1", "2", "4"}},
	} {
		for way, fail := range waysToFail {
			inVirtualTime(t, name+"/"+way, func(t *testing.T) {
				f := timeFlow()
				out := c.build(flow.FromSlice(f, "in", eventsAt("a", hopeless, 1, 2, hopeless, 4)), &unlucky{fail, map[string]bool{}})
				if s := stageNamed(runToEnd(t, f), "stage"); s.Failed != 2 || s.Done != 3 {
					t.Errorf("the accounts are %+v", s)
				}
				if c.want != nil {
					out.expect(t, c.want...)
				}
			})
		}
	}
}

func TestAFailedAttemptLeavesTimersAndKeysAsTheyWere(t *testing.T) {
	for way, fail := range waysToFail {
		inVirtualTime(t, way, func(t *testing.T) {
			f, u := timeFlow(), &unlucky{fail, map[string]bool{}}
			in := newTap(f, "in")
			out := recordValues(flow.ProcessTimed(byEventTime(in.Stream, 0), "stage", func(_ context.Context, s *flow.Slot[string, []int], e event, emit func(string)) error {
				s.State = append(s.State, e.Second)
				switch e.Second {
				case 1:
					s.WakeAt(time.Unix(10, 0))
				case 2:
					s.Delete()
				case 3, 4:
					s.WakeAt(time.Unix(5, 0))
				}
				emit(fmt.Sprint(s.Key, s.State))
				return u.attempt(fmt.Sprint(e), e.Second >= 2 && e.Second <= 4)
			}, func(_ context.Context, s *flow.Slot[string, []int], emit func(string)) error {
				s.State[0] += 100
				emit(fmt.Sprint("timer ", s.Key, s.Now().Unix(), s.State))
				return u.attempt("timer", false)
			}, flow.Retry(2, 0), flow.OnError(flow.Skip), flow.Queryable()))
			node, err := runtime.Start(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = node.Shutdown(t.Context()) })
			if _, err := node.Deploy(t.Context(), f); err != nil {
				t.Fatal(err)
			}

			in.send("a", 1, 2, 3)
			in.send("b", 4)
			in.send("a", 20)
			out.expect(t, "a[1]", "timer a10 [101]", "a[101 20]")
			if _, found, err := runtime.Query[[]int](t.Context(), node, "test", "stage", "b"); found || err != nil {
				t.Errorf("a key whose only value failed is found: %v, %v", found, err)
			}
		})
	}
}

func TestOneAttemptsOutputHasALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, calls := timeFlow(), 0
		out := recordValues(flow.FlatMap(flow.FromSlice(f, "in", []int{1<<20 + 1}), "many", func(_ context.Context, n int, emit func(bool)) error {
			calls++
			for range n {
				emit(true)
			}
			return nil
		}, flow.Retry(3, 0)))
		_, err := runtime.Run(t.Context(), []*flow.Flow{f})
		if err == nil || !strings.Contains(err.Error(), "more than 1048576 values") || calls != 1 {
			t.Errorf("after %d calls: %v", calls, err)
		}
		out.expect(t)
	})
}

func TestRetryIsRefusedIfTheStateCannotBeCopied(t *testing.T) {
	type session struct{ Done chan struct{} }
	f := timeFlow(flow.Defaults(flow.Retry(1, 0)))
	recordValues(flow.Process(flow.KeyBy(flow.FromSlice(f, "in", eventsAt("a")), event.key), "sessions",
		func(context.Context, string, *session, event, func(int)) error { return nil }))
	_, err := runtime.Run(t.Context(), []*flow.Flow{f})
	for _, want := range []string{`"sessions" has Retry`, "session.Done", "Retry(0, 0)"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
}
