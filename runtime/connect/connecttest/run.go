package connecttest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

const flowName = "conformance"

// patience is how long a check waits for something that is bound to happen. Only this package's tests change it.
var patience = time.Minute

// check is what all checks have. Every wait goes through it, and so has a limit.
type check struct {
	t     *testing.T
	calls *calls
	job   *runtime.Job // the last that was deployed
	// hasTimedOut spares the checks that follow from waiting as long for the same cause.
	hasTimedOut bool
}

type namedCheck[C any] struct {
	name string
	run  func(C)
}

// runAll runs checks in order. Each gets its connector from prepare.
func runAll[C any](t *testing.T, checks []namedCheck[C], prepare func(*check) C) {
	t.Helper()
	hasTimedOut := false
	for _, named := range checks {
		t.Run(named.name, func(t *testing.T) {
			if hasTimedOut {
				t.Skip("an earlier check has timed out")
			}
			c := &check{t: t, calls: newCalls()}
			defer func() { hasTimedOut = c.hasTimedOut }()
			named.run(prepare(c))
		})
	}
}

func (c *check) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// timeOut fails the check with all that is known of the cause.
func (c *check) timeOut(what string) {
	c.t.Helper()
	c.hasTimedOut = true
	facts := []string{fmt.Sprintf("still not so after %v: %s", patience, what), c.calls.String()}
	if c.job != nil {
		report := c.job.Report()
		facts = append(facts, report.Troubles...)
		for _, p := range report.Partitions {
			facts = append(facts, fmt.Sprintf("partition %q is %s, with a lag of %d", p.Name, p.State, p.Lag))
		}
	}
	c.t.Fatal(strings.Join(facts, "\n"))
}

func (c *check) eventually(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.timeOut(what)
		}
	}
}

// within returns the error of a call, and fails the check if that takes too long, even if it ignores its context.
// The context lasts as long as the test, since a connector may keep what it has opened with it.
func (c *check) within(what string, call func(context.Context) error) error {
	c.t.Helper()
	result := make(chan error, 1)
	go func() { result <- call(c.t.Context()) }()
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case err := <-result:
		return err
	case <-timer.C:
		c.timeOut(what)
		return nil
	}
}

func (c *check) same(what string, got, want []string) {
	c.t.Helper()
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	if i < max(len(got), len(want)) {
		c.t.Fatalf("%s has %d values, and should have %d; after %d that are right come %q, and should come %q",
			what, len(got), len(want), i, got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
	}
}

func newFlow(durable bool) *flow.Flow {
	if !durable {
		return flow.New(flowName, qos.Linear(1))
	}
	return flow.New(flowName, qos.Linear(1), flow.Durable(flow.CheckpointEvery(10*time.Millisecond)))
}

// deployment is a job on a node of its own.
type deployment struct {
	*runtime.Job
	check *check
	node  *runtime.Node
}

// deploy keeps a flow's state in dir, unless that is empty. It returns the error of a flow that is refused.
func (c *check) deploy(f *flow.Flow, dir string) (deployment, error) {
	c.t.Helper()
	opts := []runtime.Option{runtime.WithLogger(slog.New(slog.DiscardHandler))} // checks cause failures on purpose
	if dir != "" {
		opts = append(opts, runtime.WithDataDir(dir))
	}
	node, err := runtime.Start(c.t.Context(), opts...)
	c.must(err)
	c.t.Cleanup(func() { _ = node.Shutdown(c.t.Context()) }) // which has ended, and so cancels the job
	d := deployment{check: c, node: node}
	err = c.within("the job starts", func(ctx context.Context) (err error) {
		d.Job, err = node.Deploy(ctx, f)
		return err
	})
	if err != nil {
		c.must(c.within("the node stops", node.Shutdown))
	}
	c.job = d.Job
	return d, err
}

// finish waits for the job to end by itself, and returns its error.
func (d deployment) finish() error {
	d.check.t.Helper()
	err := d.check.within("the job ends with its input", d.Wait)
	if stopErr := d.check.within("the node stops", d.node.Shutdown); err == nil {
		return stopErr
	}
	return err
}

// stop drains the job, and fails the check if the job has failed.
func (d deployment) stop() {
	d.check.t.Helper()
	if err := d.check.within("the connector stops when it is told to", d.node.Shutdown); err != nil {
		d.check.t.Fatalf("the connector does not stop when it is told to: %v", err)
	}
	if err := d.check.within("the job ends", d.Wait); !errors.Is(err, context.Canceled) {
		d.check.must(err)
	}
}
