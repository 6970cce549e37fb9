package policies

import (
	"fmt"
	"testing"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/qos"
)

// conveyor is a queue whose messages keep their ages as time passes.
type conveyor struct {
	now    *time.Duration
	length int
	gap    time.Duration
}

func (c *conveyor) Len() int { return c.length }
func (c *conveyor) At(i int) Message {
	born := *c.now - time.Duration(c.length-i)*c.gap
	return Message{Born: born, Arrived: born}
}

// decider returns a function that makes one live decision among a mix of costs,
// 10 µs after the last. Queues of 1,024 have heads that are past their knees.
func decider(p Policy, queues, length int) func() {
	const interval = 10 * time.Microsecond
	costs := []qos.Func{qos.Deadline(20*ms, 100), qos.Sigmoid(10, 50*ms, 5*ms), qos.Linear(1), qos.Convex(1, 2)}
	picker := Guard(p.NewPicker(Server{Workers: 2, Staleness: ms}), 0.01)
	now := new(time.Duration)
	for i := range queues {
		q := newQueue(p, "q", costs[i%len(costs)], interval, nil)
		q.Messages = &conveyor{now, length, 100*time.Microsecond + time.Duration(i)}
		picker.Add(q, 0)
	}
	return func() {
		q, _ := picker.Pick(*now)
		*now += interval
		picker.Charge(q, interval, *now)
		picker.Add(q, *now)
	}
}

func TestDecisionsDoNotAllocate(t *testing.T) {
	for _, p := range builtIn() {
		decide := decider(p, 40, 1024)
		many := func() {
			for range 500 {
				decide()
			}
		}
		if n := testing.AllocsPerRun(1, many); n != 0 {
			t.Errorf("%s: %v allocations in 500 decisions", p.Name(), n)
		}
	}
}

func BenchmarkDecision(b *testing.B) {
	for _, p := range []Policy{FIFO(), EDF(), Sharing(), DQC(), Lookahead()} {
		for _, length := range []int{2, 1024} {
			for _, queues := range []int{4, 40, 4000} {
				b.Run(fmt.Sprintf("%s/length=%d/queues=%d", p.Name(), length, queues), func(b *testing.B) {
					decide := decider(p, queues, length)
					decide()
					for b.Loop() {
						decide()
					}
				})
			}
		}
	}
}

func BenchmarkNewProfile(b *testing.B) {
	report := chain(qos.Sigmoid(10, 50*ms, 5*ms), feedback.Stage{Server: "a", Service: ms}, feedback.Stage{Server: "b", Service: ms})
	for name, previous := range map[string]*Profile{"built": nil, "reused": NewProfile(Lookahead(), feedback.Queueing, report, 2, nil)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				NewProfile(Lookahead(), feedback.Queueing, report, 2, previous)
			}
		})
	}
}
