package durable_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

var histories = flag.Int("histories", race.Choose(40, 3), "how many seeded histories of faults to try on a cluster")

// TestRandomHistoriesOfFaultsEndAsIfThereHadBeenNone compares a random graph's output on a cluster with that of one plain node.
func TestRandomHistoriesOfFaultsEndAsIfThereHadBeenNone(t *testing.T) {
	restarts, midway := 0, 0
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			plan := rapid.Custom(drawBlueprint).Example(seed)
			atSite(t, uint64(seed), func(s *site) {
				h := &history{site: s, random: rand.New(rand.NewPCG(uint64(seed), 3)), outputs: map[string]*fake.Destination[string]{}}
				h.play(plan)
				starts := strings.Count(s.log.String(), "starting a run")
				restarts, midway = restarts+starts-1, midway+starts-strings.Count(s.log.String(), "checkpoint=0 ")
			})
		})
	}
	if t.Logf("%d restarts, %d of them from a checkpoint", restarts, midway); midway < *histories && *histories > 1 && restarts > 20 {
		t.Error("the faults came too early or too late to show much")
	}
}

type history struct {
	*site
	random  *rand.Rand
	outputs map[string]*fake.Destination[string]
}

func (h *history) play(plan blueprint) {
	plain := newOutputs(h, 0)
	plain.first = "none"
	mustRun(h, plain.disk.Root, (&builder{plan, nil, func() {}, plain.sink, 0}).build(flow.New("job", qos.Linear(1))))

	settings, interval := h.random.Uint64(), time.Duration(20+h.random.IntN(300))*time.Millisecond
	h.build = func(m *member) *flow.Flow {
		b := &builder{plan, rand.New(rand.NewPCG(settings, 0)), func() { time.Sleep(time.Millisecond) }, func(name string, lines flow.Stream[string]) {
			if h.outputs[name] == nil {
				h.outputs[name] = new(fake.Destination[string])
			}
			m.commitTo(lines, name, h.outputs[name])
		}, 150 * time.Millisecond}
		return b.build(spreadFlow(flow.CheckpointEvery(interval)))
	}
	h.network.Set(func() { h.network.Loss = []float64{0, 0, 0.02}[h.random.IntN(3)] })
	h.bucket.IgnoresConditions = settings%3 == 0 // then etcd is the fence
	h.start("a", "b", "c")
	for range 2 + h.random.IntN(8) {
		time.Sleep(h.span())
		h.upset()
	}
	time.Sleep(4 * failAfter) // the last fault has then passed
	h.finish()
	mustHave(h, (&outputs{disk: plain.disk, others: h.outputs}).all(), plain.all()...)
}

// span is as likely to be about a millisecond as about a second, and at most twice failAfter.
func (h *history) span() time.Duration {
	if h.random.IntN(2) == 0 {
		return time.Duration(h.random.Int64N(int64(2 * failAfter)))
	}
	return time.Duration(h.random.Int64N(int64(time.Millisecond) << h.random.IntN(11)))
}

func (h *history) upset() {
	names, d := h.names(), time.Duration(h.random.Int64N(int64(3*failAfter)))
	name, other := names[h.random.IntN(len(names))], names[h.random.IntN(len(names))]
	if owner := h.owner(); h.members[owner] != nil && h.random.IntN(2) == 0 {
		name = owner
	}
	how := []fake.Fault{fake.Refuses, fake.LosesReplies, fake.Delays}[h.random.IntN(3)]
	faults := []struct {
		name string
		do   func()
	}{
		{"dies", func() { h.kill(name) }},
		{"is restarted", func() { h.kill(name); h.start(name) }},
		{"leaves", func() { _ = h.stop(name) }},
		{"is joined by another", func() { h.start(fmt.Sprint("n", len(h.all))) }},
		{"freezes", func() { h.freeze(name, d) }},
		{"is cut off from the others", func() { h.cutOff(name, d) }},
		{"is not heard by " + other, func() { h.block(name, other, d) }},
		{"loses etcd", func() { h.members[name].toEtcd.Fail(how, d) }},
		{"loses the bucket", func() { h.members[name].toBucket.Fail(how, d) }},
		{"loses its destinations", func() { h.members[name].toSinks.Fail(how, d) }},
		{"loses etcd, as all do", func() { h.each(func(m *member) { m.toEtcd.Fail(how, d) }) }},
		{"loses the bucket, as all do", func() { h.each(func(m *member) { m.toBucket.Fail(how, d) }) }},
		{"dies, as all do", func() { h.each(func(m *member) { h.kill(m.name) }) }},
	}
	fault := faults[h.random.IntN(len(faults))]
	fmt.Fprintf(&h.log, "time=%s node %s %s (%v, fault %d)\n", time.Now().Format("2006-01-02T15:04:05.000Z"), name, fault.name, d, how)
	if fault.do(); len(h.members) == 0 {
		h.start([]string{"a", "b", "c", "d", "e"}[:1+h.random.IntN(5)]...)
	}
}

func (h *history) each(do func(*member)) {
	for _, name := range h.names() {
		do(h.members[name])
	}
}
