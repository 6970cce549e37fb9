//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// failAfter is short, so that a killed node can stay away for longer.
const failAfter = 3 * time.Second

const (
	// A node's level counts once what it keeps for a while has filled up: two
	// minutes of slow messages, and the figures of up to 1,100 ended flows.
	warmUp     = 2 * time.Minute
	warmUpJobs = 1400
	// The victim never ends that many, and keeps only its history of rates from
	// one life to the next. Its level counts once it has all its work.
	youth = 8 * time.Second
)

// victim is last, so that the others keep their places while it is away.
var roles = []role{{Name: "a", Monitored: true}, {Name: "b", SMBS: true}, {Name: "c"}}

const victim = 2

// A conductor runs the nodes of a soak, and judges them.
type conductor struct {
	options
	out     io.Writer
	dataDir string
	start   time.Time
	nodes   []*child
	trends  [victim + 1]trend

	kills      int
	pastTotals totals // of the nodes that were killed
	pastCPU    time.Duration
}

func soak(ctx context.Context, o options, out io.Writer) (err error) {
	c := &conductor{options: o, out: out, start: time.Now()}
	if c.dataDir, err = os.MkdirTemp("", "actord-soak-"); err != nil {
		return err
	}
	defer func() {
		killAll(c.nodes)
		err = errors.Join(err, os.RemoveAll(c.dataDir))
	}()
	if err := c.startMissing(); err != nil {
		return err
	}
	fmt.Fprintf(out, "%7s %10s %8s %8s %7s %6s   live heap and goroutines\n", "time", "arrived", "failed", "dropped", "jobs", "kills")
	if err = c.conduct(ctx); err == nil {
		err = c.finish()
	}
	c.summarise()
	return err
}

func (c *conductor) startMissing() error {
	for _, r := range roles[len(c.nodes):] {
		r.Cluster, r.FailAfter = true, failAfter
		r.Burst, r.Slot, r.DataDir = true, 200*time.Millisecond, filepath.Join(c.dataDir, r.Name)
		r.Period = 2 * time.Second // a history keeps 56 periods, and so is full when the warm-up ends
		r.Profiles = c.profiles
		if len(c.nodes) > 0 {
			r.Join = []string{c.nodes[0].latest.Addr}
		}
		node, err := startChild(r)
		if err != nil {
			return err
		}
		c.nodes = append(c.nodes, node)
		if err := node.ask(orderLoad); err != nil {
			return err
		}
	}
	return nil
}

// conduct returns at the first breach, or at the first check after the time is up.
func (c *conductor) conduct(ctx context.Context) (err error) {
	checks, kill := time.Tick(min(c.interval, c.length)), c.nextKill()
	var restart <-chan time.Time
	for err == nil {
		select {
		case <-checks:
			if err = c.check(); time.Since(c.start) >= c.length {
				return err
			}
		case <-kill:
			err = c.kill()
			// In turn, it is back before the others have given it up, and after.
			restart = time.After(time.Duration(1-c.kills%2) * min(2*failAfter, c.killEvery/2))
		case <-restart:
			err = c.startMissing()
			kill = c.nextKill()
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

// nextKill falls between checks, when the load is on.
func (c *conductor) nextKill() <-chan time.Time {
	return time.After(c.killEvery - (time.Since(c.start)+c.killEvery/4)%c.killEvery)
}

func (c *conductor) kill() error {
	node := c.nodes[victim]
	err := node.ask(orderClock) // for its last totals and breaches
	node.kill()
	c.nodes = c.nodes[:victim]
	c.kills++
	c.pastTotals.add(node.latest.Totals)
	c.pastCPU += node.latest.CPU
	return err
}

func (c *conductor) check() error {
	// Under load, the live heap has backlogs in it and all that was allocated
	// while it was measured, which can double it.
	err := askAll(c.nodes, orderHold)
	time.Sleep(min(c.interval/10, time.Second))
	err = errors.Join(err, askAll(c.nodes, orderWeigh))
	at := time.Since(c.start)
	t, _ := c.totals()
	fmt.Fprintf(c.out, "%7v %10d %8d %8d %7d %6d", at.Round(time.Second), t.Arrived, t.Failed, t.Dropped, t.Jobs, c.kills)
	for i, node := range c.nodes {
		fmt.Fprintf(c.out, "   %s %7s %3d", node.Name, megabytes(node.latest.Heap), node.latest.Goroutines)
		if at > warmUp && (node.latest.Totals.Jobs > warmUpJobs || i == victim && time.Since(node.started) > youth) {
			c.trends[i].add(at, level{node.latest.Heap, node.latest.Goroutines})
		}
		err = errors.Join(err, c.trends[i].check(node.Name))
	}
	fmt.Fprintln(c.out)
	return errors.Join(err, askAll(c.nodes, orderResume))
}

func (c *conductor) finish() error {
	if err := askAll(c.nodes, orderDrain); err != nil {
		return err
	}
	return askAll(c.nodes, orderFinish)
}

func (c *conductor) totals() (totals, time.Duration) {
	t, cpu := c.pastTotals, c.pastCPU
	for _, node := range c.nodes {
		t.add(node.latest.Totals)
		cpu += node.latest.CPU
	}
	return t, cpu
}

func (c *conductor) summarise() {
	t, cpu := c.totals()
	elapsed := time.Since(c.start)
	fmt.Fprintf(c.out, "\nmessages: %d arrived, %d failed, %d dropped, %d repeated; %d calls answered\n", t.Arrived, t.Failed, t.Dropped, t.Repeated, t.Calls)
	fmt.Fprintf(c.out, "%d jobs, %d limits on bursts and %d kills in %v, on %.2f of a core\n",
		t.Jobs, t.Limits, c.kills, elapsed.Round(time.Second), cpu.Seconds()/elapsed.Seconds())
	for i, r := range roles {
		fmt.Fprintf(c.out, "node %s: %v\n", r.Name, &c.trends[i])
	}
}
