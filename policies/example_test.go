package policies_test

import (
	"fmt"
	"time"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/policies"
	"github.com/actord/actord/qos"
)

// one is a queue of one message, born at the given time.
type one time.Duration

func (one) Len() int { return 1 }
func (o one) At(int) policies.Message {
	return policies.Message{Born: time.Duration(o), Arrived: time.Duration(o)}
}

// decide returns which runs first at a given time: a record born at 0, or an
// alert born at 5 ms that must be delivered within 20 ms.
func decide(policy policies.Policy, now time.Duration) string {
	picker := policy.NewPicker(policies.Server{Workers: 1})
	add := func(name string, cost qos.Func, born time.Duration) {
		report := feedback.AtSink(name, cost).Through(feedback.Stage{Server: "cpu", Service: time.Millisecond})
		picker.Add(&policies.Queue{
			Flow:     &policies.Flow{Name: name},
			Messages: one(born),
			Profile:  policies.NewProfile(policy, feedback.Queueing, report, 1, nil),
		}, now)
	}
	add("archive", qos.Linear(1), 0)
	add("alerts", qos.Deadline(20*time.Millisecond, 100), 5*time.Millisecond)
	q, _ := picker.Pick(now)
	return q.Flow.Name
}

// Only lookahead both sees the deadline coming and lets it go once it is missed.
func Example() {
	for _, policy := range []policies.Policy{policies.FIFO(), policies.DQC(), policies.EDF(), policies.Lookahead()} {
		fmt.Printf("%-9s  in time: %-7s  too late: %s\n", policy.Name(), decide(policy, 10*time.Millisecond), decide(policy, time.Second))
	}
	// Output:
	// fifo       in time: archive  too late: archive
	// dqc        in time: archive  too late: archive
	// edf        in time: alerts   too late: alerts
	// lookahead  in time: alerts   too late: archive
}

func ExampleByIndex() {
	// Shortest job first, where a message gains as it waits.
	ratio := policies.ByIndex("ratio", func(q *policies.Queue, now time.Duration) float64 {
		return q.Messages.At(0).Age(now).Seconds() / q.Profile.Service().Seconds()
	})
	fmt.Println(decide(ratio, 10*time.Millisecond))
	// Output: archive
}
