package durable_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	goruntime "runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

const failAfter = 2 * time.Second

// site is a cluster with an etcd and a bucket, in memory and in virtual time.
type site struct {
	*testing.T
	// build makes each node's flow.
	build     func(*member) *flow.Flow
	elections bool
	network   *fake.Network
	etcd      *fake.Etcd
	bucket    *fake.Bucket
	log       fake.Transcript
	members   map[string]*member // those that have not been stopped
	all       []*member
}

// member is one run of a node.
type member struct {
	*runtime.Node
	name                      string
	job                       *runtime.Job
	toEtcd, toBucket, toSinks fake.Line
}

func atSite(t *testing.T, seed uint64, test func(*site)) {
	t.Helper()
	// The race detector of Go 1.26 can crash if two cores find timers of one bubble due at once.
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		s := &site{T: t, elections: true, network: fake.NewNetwork(seed), etcd: fake.NewEtcd(), bucket: new(fake.Bucket), members: map[string]*member{}}
		defer func() {
			if t.Failed() {
				for _, m := range s.members {
					t.Logf("%s: %v", m.name, m.Report())
				}
				t.Log("\n" + s.log.String())
			}
			for _, m := range s.all {
				_ = m.Shutdown(expired())
			}
			time.Sleep(time.Minute)
		}()
		test(s)
	})
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

func plugged(supplied any) (option runtime.Option) {
	inspect.Plug(&option, supplied)
	return option
}

func spreadFlow(opts ...flow.DurableOption) *flow.Flow {
	return flow.New("job", qos.Linear(1), flow.Spread(), flow.Durable(opts...))
}

// join starts a node that has no flow.
func (s *site) join(name string) *member {
	s.Helper()
	m := &member{name: name}
	s.network.Set(func() { delete(s.network.CutOff, name) })
	opts := []runtime.Option{
		runtime.WithCluster(runtime.ClusterConfig{Node: name, FailAfter: failAfter}), plugged(s.network.Opener()), plugged(s.bucket.Over(&m.toBucket)),
		runtime.WithWorkers(2), runtime.WithLogger(slog.New(slog.NewTextHandler(&s.log, nil)).With("at", name)),
	}
	if s.elections {
		opts = append(opts, plugged(s.etcd.Dial(&m.toEtcd)))
	}
	var err error
	m.Node, err = runtime.Start(s.Context(), opts...)
	must(s, err)
	s.members[name], s.all = m, append(s.all, m)
	return m
}

// start starts nodes in turn. Without elections, only a deploys the flow.
func (s *site) start(names ...string) {
	s.Helper()
	for _, name := range names {
		m := s.join(name)
		if f := s.build(m); s.elections || name == "a" {
			var err error
			m.job, err = m.Deploy(within(s.T, time.Minute), f)
			must(s, err)
		} else {
			must(s, m.Register(f))
		}
	}
}

func (s *site) names() []string { return slices.Sorted(maps.Keys(s.members)) }

// kill ends a node without a word to anyone.
func (s *site) kill(name string) {
	m := s.members[name]
	s.isolate(m, fake.Refuses, 24*time.Hour)
	s.network.Set(func() { s.network.CutOff[name] = true })
	_ = m.Shutdown(expired())
	delete(s.members, name)
}

// stop shuts a node down, which may run out of time.
func (s *site) stop(name string) error {
	m := s.members[name]
	delete(s.members, name)
	return m.Shutdown(within(s.T, 5*time.Second))
}

func (s *site) isolate(m *member, how fake.Fault, d time.Duration) {
	for _, line := range []*fake.Line{&m.toEtcd, &m.toBucket, &m.toSinks} {
		line.Fail(how, d)
	}
}

// freeze has all that a node asks of a server arrive when it thaws. No other node hears from it meanwhile.
func (s *site) freeze(name string, d time.Duration) {
	s.isolate(s.members[name], fake.Delays, d)
	s.cutOff(name, d)
}

func (s *site) cutOff(name string, d time.Duration) {
	s.network.Set(func() { s.network.CutOff[name] = true })
	time.AfterFunc(d, func() { s.network.Set(func() { delete(s.network.CutOff, name) }) })
}

func (s *site) block(from, to string, d time.Duration) {
	s.network.Set(func() { s.network.Blocked[[2]string{from, to}] = true })
	time.AfterFunc(d, func() { s.network.Set(func() { delete(s.network.Blocked, [2]string{from, to}) }) })
}

// owner returns the node that the first says is that.
func (s *site) owner() string { return s.members[s.names()[0]].job.Report().Owner }

// until returns how long it took for a condition to hold.
func (s *site) until(what string, holds func() bool) time.Duration {
	s.Helper()
	began := time.Now()
	for !holds() {
		if time.Sleep(10 * time.Millisecond); time.Since(began) > time.Minute {
			s.Fatalf("waited a minute for %s", what)
		}
	}
	return time.Since(began)
}

// finish waits for the job to end on every node.
func (s *site) finish() {
	s.Helper()
	for _, name := range s.names() {
		if job := s.members[name].job; job != nil {
			if err := job.Wait(within(s.T, 10*time.Minute)); err != nil {
				s.Fatalf("on node %s: %v", name, err)
			}
		}
	}
}

// commitTo ends a stream in a destination that the node reaches by its own line.
func (m *member) commitTo(in flow.Stream[string], name string, d *fake.Destination[string], opts ...flow.Option) {
	flow.CommitTo(in, name, func(at flow.Site) flow.Committer[string] { return overLine{d.Open(at), &m.toSinks} }, opts...)
}

type overLine struct {
	flow.Committer[string]
	line *fake.Line
}

func (c overLine) Marker(ctx context.Context) (flow.Marker, error) {
	if err := c.line.Carry(ctx, func() error { return nil }); err != nil {
		return flow.Marker{}, err
	}
	return c.Committer.Marker(ctx)
}

func (c overLine) Fence(ctx context.Context) error {
	return c.line.Carry(ctx, func() error { return c.Committer.Fence(ctx) })
}

func (c overLine) Commit(ctx context.Context, commit flow.Commit[string]) error {
	return c.line.Carry(ctx, func() error { return c.Committer.Commit(ctx, commit) })
}

// tally is a log that grows steadily, and a flow that counts it by key.
type tally struct {
	log *fake.Log[event]
	out fake.Destination[string]
	fed int64
}

const countedKeys, countedPartitions = 50, 6

// count gives the site that flow, with options for its keyed stage.
func (s *site) count(opts ...flow.Option) *tally {
	c := &tally{log: fake.NewLog[event]()}
	s.build = func(m *member) *flow.Flow {
		f := spreadFlow(flow.CheckpointEvery(200 * time.Millisecond))
		m.commitTo(totals(flow.FromLog(f, "in", c.log.Open, flow.Divisible()), "totals", append([]flow.Option{flow.Parallel(6)}, opts...)...), "out", &c.out)
		return f
	}
	return c
}

func partitionOf(event int64) string { return fmt.Sprint("p", event%countedPartitions) }

// feed appends a hundred events a second, for so long.
func (c *tally) feed(d time.Duration) {
	for range d / (10 * time.Millisecond) {
		c.log.Append(partitionOf(c.fed), event{int(c.fed % countedKeys), c.fed, 1})
		c.fed++
		time.Sleep(10 * time.Millisecond)
	}
}

func (c *tally) isCaughtUp() bool { return int64(len(c.out.Values())) >= c.fed }

// mustBeExact ends the log, and checks all the output.
func (c *tally) mustBeExact(s *site) {
	s.Helper()
	c.log.End()
	s.finish()
	var want []string
	for i := range c.fed {
		want = append(want, fmt.Sprint(i%countedKeys, "=", i/countedKeys+1))
	}
	mustHave(s, c.out.Values(), want...)
}

// nodesOf returns the nodes on which a stage is running.
func nodesOf(report runtime.FlowReport, stage string) (nodes string) {
	var all []string
	for _, s := range report.Stages {
		if s.Name == stage && s.Replicas > 0 && s.Done > 0 {
			all = append(all, s.Node)
		}
	}
	slices.Sort(all)
	return fmt.Sprint(all)
}
