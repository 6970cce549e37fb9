package placement

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

// A script drives a job whose one stage is pinned to b, and then c.
type script struct {
	*testing.T
	*Job
	world World
}

func node(name string) Node {
	return Node{ID: uuid.UUID{name[0]}, Name: name, Status: Status{Flows: map[string]string{"f": "print"}, Workers: 1}}
}

func newScript(t *testing.T, live ...string) *script {
	return newScriptOf(t, []flow.Option{flow.AllowRestartLoss()}, live...)
}

// newScriptOf takes the options of the job's source.
func newScriptOf(t *testing.T, source []flow.Option, live ...string) *script {
	f := flow.New("f", qos.Linear(1))
	keyed := flow.KeyBy(flow.FromSlice(f, "in", []int{1}, source...), func(v int) int { return v })
	count := func(context.Context, int, *int, int, func(int)) error { return nil }
	flow.Sink(flow.Process(keyed, "count", count, flow.On("b", "c")), "out", func(context.Context, int) error { return nil })
	s := &script{T: t, world: World{FailAfter: 10 * time.Second, Self: node("a")}}
	for _, name := range live {
		s.world.Live = append(s.world.Live, node(name))
	}
	s.Job = New(&s.world, graph.Of(f), Assignment{Flow: "f", Fingerprint: "print"})
	return s
}

// expect reconciles, and compares the starts and losses that follow.
func (s *script) expect(want string) {
	s.Helper()
	s.Reconcile(&s.world)
	effects := s.TakeEffects()
	got := effects.Losses
	for _, start := range effects.Starts {
		got = append(got, fmt.Sprintf("%v to %c with %q", s.Layout.Names(start.Part), start.Assignment.Places[start.Part].Host[0], start.State))
	}
	if strings.Join(got, "; ") != want {
		s.Fatalf("got %q, want %q", got, want)
	}
}

func (s *script) report(host string, part int, event Event, state string) {
	s.Hear(s.world.Now, node(host), Report{Part: part, Event: event, State: []byte(state), Error: state}, 0)
}

func TestAPartFollowsItsNodes(t *testing.T) {
	s := newScript(t, "a", "c")
	s.expect(`[count] to c with ""`)
	s.expect("") // the sources wait for its answer
	s.report("c", 1, Started, "")
	s.expect(`[in out] to a with ""`)

	s.world.Live = append(s.world.Live, node("b"))
	if s.expect(""); !s.Places[1].Suspend {
		t.Fatal("it stays on its standby")
	}
	s.report("c", 1, Suspended, "counts")
	s.expect(`[count] to b with "counts"`)

	s.world.Live = s.world.Live[:2]
	s.Lose(0, node("b"), false)
	s.expect(`node "b" died: the state that stage "count" kept there was lost; [count] to c with ""`)
	if s.Runs(node("c").ID, 1, 1) || !s.Runs(node("c").ID, 1, 3) {
		t.Errorf("an earlier run counts as the present one: %+v", s.Places[1])
	}
}

func TestAJobFailsRatherThanGoOnWithoutItsState(t *testing.T) {
	s := newScriptOf(t, nil, "a", "b", "c")
	s.expect(`[count] to b with ""`)
	s.report("b", 1, Started, "")
	s.expect(`[in out] to a with ""`)
	s.Lose(0, node("b"), false)
	s.expect(`node "b" died: the state that stage "count" kept there was lost`)
	if !s.Over || s.Failure == nil || !strings.Contains(s.Failure.Error(), "flow.AllowRestartLoss()") {
		t.Fatalf("over=%v, with %v", s.Over, s.Failure)
	}
}

func TestAJobThatAllRefuseFails(t *testing.T) {
	s := newScript(t, "a", "b", "c")
	s.expect(`[count] to b with ""`)
	s.report("b", 1, Refused, "no")
	s.expect(`[count] to c with ""`)
	s.report("c", 1, Refused, "nor I")
	if ended := s.Reconcile(&s.world); !ended || !s.Refused || !strings.Contains(s.Err.Error(), `refused it: no; node "c" refused it: nor I`) {
		t.Fatalf("ended=%v, with %v", ended, s.Err)
	}
}
