//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

const (
	idleFlows = 100
	idleLimit = 0.01 // of a core
	// idleWork is how many messages each flow gets first, over about two seconds.
	idleWork = 40
	// settling is for what that work set off, such as a search for shares.
	settling = 15 * time.Second

	idleOwner, idleHost = "owner", "host"
)

var idleSetups = []struct {
	name string
	role role
}{
	{"plain", role{}},
	{"burst control", role{Burst: true}},
	{"SMBS", role{SMBS: true}},
	{"cluster", role{Cluster: true}},
	{"all three", role{Burst: true, SMBS: true, Cluster: true}},
}

// measureIdle runs all the setups side by side, each in its own processes.
func measureIdle(ctx context.Context, o options, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "actord-idle-")
	if err != nil {
		return err
	}
	var nodes []*child
	var labels []string
	defer func() {
		killAll(nodes)
		err = errors.Join(err, os.RemoveAll(dir))
	}()
	start := func(r role, label string, first order) error {
		r.DataDir = filepath.Join(dir, strconv.Itoa(len(nodes)))
		node, err := startChild(r)
		if err != nil {
			return err
		}
		nodes, labels = append(nodes, node), append(labels, label)
		return node.ask(first)
	}
	for _, setup := range idleSetups {
		r, label := setup.role, setup.name
		if r.Cluster {
			r.Name = idleHost
			if err := start(r, label+", "+idleHost, orderHost); err != nil {
				return err
			}
			r.Join, label = []string{nodes[len(nodes)-1].latest.Addr}, label+", "+idleOwner
		}
		r.Name = idleOwner
		if err := start(r, label, orderIdle); err != nil {
			return err
		}
	}
	pause(ctx, min(settling, o.length))
	shares, err := cpuShares(ctx, nodes, o.length)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%-18s of a core, with %d idle flows\n", "node", idleFlows)
	for i, share := range shares {
		fmt.Fprintf(out, "%-18s %.3f%%\n", labels[i], 100*share)
		if share >= idleLimit {
			err = errors.Join(err, fmt.Errorf("%s: %.2f%% of a core is not under %g%%", labels[i], 100*share, 100*idleLimit))
		}
	}
	return err
}

// cpuShares returns the part of a core that each node uses over the next while.
func cpuShares(ctx context.Context, nodes []*child, length time.Duration) ([]float64, error) {
	if err := askAll(nodes, orderClock); err != nil {
		return nil, err
	}
	start := time.Now()
	var before []time.Duration
	for _, node := range nodes {
		before = append(before, node.latest.CPU)
	}
	pause(ctx, length)
	elapsed := time.Since(start)
	err := askAll(nodes, orderClock)
	var shares []float64
	for i, node := range nodes {
		shares = append(shares, (node.latest.CPU-before[i]).Seconds()/elapsed.Seconds())
	}
	return shares, err
}

// idleFlow has four stages, and in a cluster the middle two run on the host.
func (n *node) idleFlow(i int, in <-chan message, arrived chan<- struct{}) *flow.Flow {
	var place []flow.Option
	if n.Cluster {
		place = append(place, flow.On(idleHost))
	}
	f := flow.New(fmt.Sprint("idle-", i), qos.Deadline(time.Duration(i+1)*100*time.Millisecond, 1))
	passed := flow.Map(flow.FromChan(f, "numbers", in), "pass", pass, place...)
	counted := flow.Process(flow.KeyBy(passed, func(m message) int64 { return m.N % 8 }), "count",
		func(_ context.Context, _ int64, count *int, m message, emit func(message)) error {
			*count++
			emit(m)
			return nil
		}, with(place, flow.StateTTL(time.Hour))...)
	flow.Sink(counted, "arrive", func(context.Context, message) error {
		arrived <- struct{}{}
		return nil
	})
	return f
}

func (n *node) hostIdleFlows() error {
	var flows []*flow.Flow
	for i := range idleFlows {
		flows = append(flows, n.idleFlow(i, make(chan message), nil))
	}
	return n.Register(flows...)
}

// workThenIdle returns when all its messages have arrived, and leaves the jobs running.
func (n *node) workThenIdle(ctx context.Context) error {
	var inputs [idleFlows]chan message
	arrived := make(chan struct{}, idleFlows*idleWork)
	for i := range inputs {
		inputs[i] = make(chan message, idleWork)
		if _, err := n.Deploy(ctx, n.idleFlow(i, inputs[i], arrived)); err != nil {
			return err
		}
	}
	for number := range int64(idleWork) {
		for _, in := range inputs {
			in <- message{N: number}
		}
		pause(ctx, 50*time.Millisecond)
	}
	for missing := cap(arrived); missing > 0; missing-- {
		select {
		case <-arrived:
		case <-ctx.Done():
			return fmt.Errorf("%d messages have not arrived after %v", missing, patience)
		}
	}
	return nil
}
