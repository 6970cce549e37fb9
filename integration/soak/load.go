//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// hosts are the nodes to which each node sends stages, in order of preference.
// Node c is the one that is killed, both as a host and as an owner.
var hosts = map[string][]string{"a": {"c", "b"}, "b": {"c", "a"}, "c": {"a", "b"}}

var (
	lastingHere = []shape{alerts, bulk, clicks}
	lastingAway = []shape{orders, panes, pairs, spread}
	briefHere   = []shape{alerts, bulk, clicks, orders, panes, pairs, fragile}
	briefAway   = []shape{alerts, bulk, orders, panes, pairs, spread, fragile}
)

// A task is one job to run.
type task struct {
	shape
	name  string
	alone bool // all its stages stay on its node
	place []flow.Option
}

func here(s shape, name string) task { return task{shape: s, name: name, alone: true} }

// away is a task with stages on other nodes. They must have registered it, so its
// name is one of a fixed few.
func away(s shape, owner, kind string) task {
	t := task{shape: s, name: owner + "-" + kind + "-" + s.name}
	if s.name != spread.name {
		t.place = []flow.Option{flow.On(hosts[owner]...)}
	}
	return t
}

func (n *node) registerOthers() error {
	var flows []*flow.Flow
	for _, owner := range hosts[n.Name] {
		for kind, shapes := range map[string][]shape{"lasting": lastingAway, "brief": briefAway} {
			for _, s := range shapes {
				t := away(s, owner, kind)
				flows = append(flows, t.build(newJournal(t.name, &n.audit), &n.held, t.place...))
			}
		}
		f, _ := doubler(owner)
		flows = append(flows, f)
	}
	return n.Register(flows...)
}

func (n *node) startLoad() error {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	n.stopLoad = func() {
		cancel()
		running.Wait()
	}
	if err := n.registerOthers(); err != nil {
		return err
	}
	for _, s := range lastingHere {
		running.Go(func() { n.runTask(ctx, here(s, s.name), false) })
	}
	for _, s := range lastingAway {
		running.Go(func() { n.runTask(ctx, away(s, n.Name, "lasting"), false) })
	}
	running.Go(func() { n.callService(ctx) })
	for lane := range 2 {
		running.Go(func() {
			n.churn(ctx, 200*time.Millisecond, briefHere, func(s shape, i int) task { return here(s, fmt.Sprint(s.name, "-", lane, "-", i)) })
		})
	}
	running.Go(func() {
		n.churn(ctx, time.Second, briefAway, func(s shape, _ int) task { return away(s, n.Name, "brief") })
	})
	return nil
}

// churn runs one short job after another, and cancels a third of them.
func (n *node) churn(ctx context.Context, meanLife time.Duration, shapes []shape, next func(shape, int) task) {
	for i := 0; ctx.Err() == nil; i++ {
		if n.held.Load() {
			pause(ctx, beat)
			continue
		}
		life, end := context.WithTimeout(ctx, rand.N(2*meanLife))
		n.runTask(life, next(shapes[rand.N(len(shapes))], i), rand.N(3) == 0)
		end()
	}
}

// runTask runs a job until life ends, and checks its books.
func (n *node) runTask(life context.Context, t task, cancel bool) {
	l := newJournal(t.name, &n.audit)
	job := n.deploy(t.build(l, &n.held, t.place...))
	if job == nil {
		return
	}
	for life.Err() == nil && !job.Report().Ended {
		l.checkProgress(time.Now(), job.Report)
		pause(life, 5*time.Second)
	}
	if n.end(job, cancel, t.fails) {
		l.close(job.Report(), t.alone)
	}
}

func (n *node) deploy(f *flow.Flow) *runtime.Job {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	job, err := n.Deploy(ctx, f)
	if err != nil {
		n.audit.breach("deploying %q: %v", f.Name(), err)
	}
	return job
}

// end drains or cancels a job, and reports whether it then ended.
func (n *node) end(job *runtime.Job, cancel, mayFail bool) bool {
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	if cancel {
		job.Cancel()
	}
	err := job.Drain(ctx)
	report := job.Report()
	switch {
	case !report.Ended:
		n.audit.breach("flow %q has not ended after %v\n%v", report.Name, patience, report)
		return false
	case err == nil, cancel && errors.Is(err, context.Canceled), mayFail && planted(err):
	default:
		n.audit.breach("flow %q ended with: %v", report.Name, err)
	}
	n.audit.checkStages(report)
	n.audit.count(func(t *totals) { t.Jobs++ })
	return true
}

// planted goes by the text, which is all of an error that crosses nodes.
func planted(err error) bool { return strings.Contains(err.Error(), errPlanted.Error()) }

// doubler is a service whose work is done on another node.
func doubler(owner string) (*flow.Flow, *flow.Service[message, int64]) {
	f := flow.New(owner+"-doubler", qos.Deadline(100*time.Millisecond, 5))
	return f, flow.NewService(f, "requests", func(in stream) flow.Stream[int64] {
		place := flow.On(hosts[owner]...)
		return flow.Map(skipFaults(in, []flow.Option{place}), "double", func(_ context.Context, m message) (int64, error) {
			return 2 * m.N, nil
		}, place)
	})
}

// callService checks that each call gets its own answer, or its planted fault.
func (n *node) callService(life context.Context) {
	f, service := doubler(n.Name)
	job := n.deploy(f)
	if job == nil {
		return
	}
	for i := int64(1); pause(life, beat); i++ {
		if n.held.Load() {
			continue
		}
		limit, abandon := patience, i%7 == 0
		if abandon {
			limit = 100 * time.Microsecond
		}
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		answer, err := service.Call(ctx, message{N: i})
		cancel()
		switch {
		case err == nil && answer == 2*i:
			n.audit.count(func(t *totals) { t.Calls++ })
		case err != nil && planted(err), abandon && errors.Is(err, context.DeadlineExceeded):
		default:
			n.audit.breach("flow %q: call %d got %d, %v", f.Name(), i, answer, err)
		}
	}
	n.end(job, false, false)
}
