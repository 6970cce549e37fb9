package policies

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/feedback"
	"github.com/actord/actord/qos"
)

const ms = time.Millisecond

var (
	exact = Server{Workers: 1}
	live  = Server{Workers: 1, Staleness: ms}
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type backlog []Message

func (b *backlog) Len() int         { return len(*b) }
func (b *backlog) At(i int) Message { return (*b)[i] }

// aged returns messages that have these ages at time 0.
func aged(ages ...time.Duration) *backlog {
	b := make(backlog, len(ages))
	for i, age := range ages {
		b[i] = Message{Born: -age, Arrived: -age}
	}
	return &b
}

// spread returns n messages whose ages at time 0 fall evenly from oldest.
func spread(n int, oldest time.Duration) *backlog {
	ages := make([]time.Duration, n)
	for i := range ages {
		ages[i] = oldest - oldest*time.Duration(i)/time.Duration(n)
	}
	return aged(ages...)
}

func chain(cost qos.Func, stages ...feedback.Stage) feedback.Report {
	r := feedback.AtSink("sink", cost)
	for _, stage := range slices.Backward(stages) {
		r = r.Through(stage)
	}
	return r
}

// newQueue returns the queue of a flow of one stage.
func newQueue(p Policy, name string, cost qos.Func, service time.Duration, messages *backlog) *Queue {
	report := chain(cost, feedback.Stage{Server: "cpu", Service: service})
	return &Queue{
		Flow: &Flow{Name: name}, Stage: name, Messages: messages,
		Profile: NewProfile(p, feedback.Queueing, report, 1, nil),
	}
}

// pickAmong makes one decision at time 0, and leaves the queues not added.
func pickAmong(p Policy, s Server, queues ...*Queue) (*Queue, int) {
	picker := p.NewPicker(s)
	for _, q := range queues {
		picker.Add(q, 0)
	}
	picked, position := picker.Pick(0)
	for _, q := range queues {
		picker.Remove(q)
	}
	return picked, position
}

func drawDuration(t *rapid.T, label string, fromMs, toMs int) time.Duration {
	return time.Duration(rapid.IntRange(fromMs, toMs).Draw(t, label)) * ms
}

func drawCost(t *rapid.T) qos.Func {
	scale := float64(rapid.IntRange(1, 100).Draw(t, "scale"))
	knee := drawDuration(t, "knee", 20, 500)
	costs := []qos.Func{
		qos.Linear(scale), qos.Convex(scale, 2), qos.Concave(2, scale, 1),
		qos.Sigmoid(scale, knee, knee/10), qos.Deadline(knee, scale),
	}
	return costs[rapid.IntRange(0, len(costs)-1).Draw(t, "shape")]
}

// drawBacklog returns up to most messages in order of birth.
func drawBacklog(t *rapid.T, most int) *backlog {
	ages := make([]time.Duration, rapid.IntRange(1, most).Draw(t, "length"))
	for i := range ages {
		ages[i] = drawDuration(t, "age", 0, 800)
	}
	slices.Sort(ages)
	slices.Reverse(ages)
	return aged(ages...)
}
