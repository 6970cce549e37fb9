package servers_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/connect/nats"
	"github.com/actord/actord/runtime/flow"
)

func useNATSStream(t *testing.T, name string, do func(jetstream.Stream)) {
	useJetStream(func(js jetstream.JetStream) { do(must(js.Stream(t.Context(), name))) })
}

// testNATSGaps has an old message at the front of each stream, so that its first sequence shows nothing.
func testNATSGaps(t *testing.T) {
	deleteThird := func(s jetstream.Stream, _ string) error { return s.DeleteMsg(t.Context(), 4) }
	for kind, c := range map[string]struct {
		config jetstream.StreamConfig
		damage func(s jetstream.Stream, subject string) error
		left   []string
	}{
		"a limit for each subject":    {config: jetstream.StreamConfig{MaxMsgsPerSubject: 2}, left: []string{"3", "4"}},
		"no interest":                 {config: jetstream.StreamConfig{Retention: jetstream.InterestPolicy}},
		"a deleted message":           {damage: deleteThird, left: []string{"0", "1", "3", "4"}},
		"another worker of the queue": {config: jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy}, damage: deleteThird, left: []string{"0", "1", "3", "4"}},
		"a deleted last message":      {damage: func(s jetstream.Stream, _ string) error { return s.DeleteMsg(t.Context(), 6) }, left: []string{"0", "1", "2", "3"}},
		"a purged subject": {damage: func(s jetstream.Stream, subject string) error {
			return s.Purge(t.Context(), jetstream.WithPurgeSubject(subject))
		}},
	} {
		for _, filter := range []string{".>", ".busy"} {
			t.Run(kind+" in "+filter, func(t *testing.T) {
				name, dir := makeStream(t, c.config), t.TempDir()
				useNATSStream(t, name, func(s jetstream.Stream) {
					must(s.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "slow", FilterSubject: name + ".quiet"}))
				})
				publish(name+".quiet", "old")
				in := subject(name + filter)
				must(readSubject(dir, in))
				useNATSStream(t, name, func(s jetstream.Stream) {
					eventually(t, "its consumer has gone", func() bool { return must(s.Info(t.Context())).State.Consumers == 1 })
					publish(name+".busy", natsNumbers(0, 5)...)
					if c.damage != nil {
						check(t, c.damage(s, name+".busy"))
					}
				})
				before, err := readSubject(dir, in)
				mustSay(t, err, "deleted before", "AllowLoss")
				in.AllowLoss = true
				mustHave(t, append(before, must(readSubject(dir, in))...), c.left...)
			})
		}
	}
}

func testNATSWhatIsNoLoss(t *testing.T) {
	for _, filter := range []string{".>", ".in"} {
		// What was deleted before the first read is none, and nor is what has been read.
		name, dir := makeStream(t, jetstream.StreamConfig{MaxMsgsPerSubject: 2}), t.TempDir()
		want := map[string][]string{".>": {"old", "other"}}[filter]
		publish(name+".old", "old")
		publish(name+".in", "0", "1", "2", "3")
		publish(name+".other", "other")
		publish(name+".in", "4")
		mustHave(t, must(readSubject(dir, subject(name+filter))), append(want, "3", "4")...)
		publish(name+".in", "5")
		publish(name+".other", "other")
		publish(name+".in", "6")
		mustHave(t, must(readSubject(dir, subject(name+filter))), append(want[min(1, len(want)):], "5", "6")...)
	}
}

func testNATSFollowingInterest(t *testing.T) {
	name := makeStream(t, jetstream.StreamConfig{Retention: jetstream.InterestPolicy})
	in, f := subject(name+".>"), durableFlow("job")
	collect(nats.Source(f, "in", in), textOf)
	mustSay(t, run(t.TempDir(), f), "interest retention", "AllowLoss")

	in.AllowLoss, f = true, durableFlow("job")
	got := collect(nats.Source(f, "in", in), textOf)
	job := start(t, t.TempDir(), f)
	eventually(t, "it has caught up", func() bool { p := job.Report().Partitions; return len(p) == 1 && p[0].Lag == 0 })
	for i := range 20 {
		publish(name+".in", natsNumbers(10*i, 10*i+10)...)
	}
	eventually(t, "all are read", func() bool { return len(got()) == 200 || job.Report().Ended })
	check(t, job.Drain(t.Context()))
	natsMustEqual(t, got(), natsNumbers(0, 200))
}

func testNATSChangedSubject(t *testing.T) {
	name, dir := makeStream(t, jetstream.StreamConfig{}), t.TempDir()
	publish(name+".in.a", "a1")
	publish(name+".in.b", "b1")
	mustHave(t, must(readSubject(dir, subject(name+".in.*"))), "a1", "b1")
	publish(name+".in.b", "b2")
	publish(name+".in.a", "a2")
	mustHave(t, must(readSubject(dir, subject(name+".in.a"))), "a2")
	_, err := readSubject(dir, subject(name+".in.*"))
	mustSay(t, err, "its subject was", "AllowLoss")

	useJetStream(func(js jetstream.JetStream) {
		for _, half := range []string{"a", "b"} {
			must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name + half, Subjects: []string{name + "s." + half}}))
		}
	})
	_, err = readSubject(t.TempDir(), subject(name+"s.*"))
	mustSay(t, err, "several streams")
}

func testNATSRefusedConsumer(t *testing.T) {
	name := makeStream(t, jetstream.StreamConfig{MaxConsumers: 1})
	useNATSStream(t, name, func(s jetstream.Stream) {
		must(s.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "other"}))
	})
	publish(name+".in", "a")
	hasty := subject(name + ".in")
	hasty.Timeout = time.Second
	_, err := readSubject(t.TempDir(), hasty)
	mustSay(t, err, "after trying for 1s")

	f := durableFlow("job")
	got := collect(nats.Source(f, "in", subject(name+".in")), textOf)
	job := start(t, t.TempDir(), f)
	eventually(t, "it says why it waits", func() bool { return natsTroubled(job, "maximum consumers limit reached") })
	useNATSStream(t, name, func(s jetstream.Stream) { check(t, s.DeleteConsumer(t.Context(), "other")) })
	eventually(t, "it reads", func() bool { return len(got()) == 1 && len(job.Report().Troubles) == 0 })
}

func testNATSLagWhileHeldBack(t *testing.T) {
	name, f, release := makeStream(t, jetstream.StreamConfig{}), flow.New("job", qos.Linear(1)), make(chan struct{})
	flow.Sink(nats.Source(f, "in", subject(name+".>")), "out", func(ctx context.Context, _ nats.Message) error {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return nil
	}, flow.Queue(1))
	job := start(t, t.TempDir(), f)
	lag := func() int64 {
		if p := job.Report().Partitions; len(p) == 1 {
			return p[0].Lag
		}
		return -1
	}
	for _, total := range []int64{1000, 2000} {
		publish(name+".in", natsNumbers(0, 1000)...)
		eventually(t, fmt.Sprint("the lag is nearly ", total), func() bool { return lag() > total-500 && lag() <= total })
	}
	close(release)
	eventually(t, "it has caught up", func() bool { return lag() == 0 && job.Report().Delivered == 2000 })
}

func testNATSUnstorableMessages(t *testing.T) {
	name := makeStream(t, jetstream.StreamConfig{})
	long, note := name+"."+strings.Repeat("k", 5000), strings.Repeat("n", 70_000)
	for cause, bad := range map[string]nats.Message{
		"its subject takes": {Subject: long},
		"its headers take":  {Subject: name + ".k", Header: natsgo.Header{"Note": {note}}},
		"which is not one":  {Subject: name + ".John Smith"},
	} {
		useNATSStream(t, name, func(s jetstream.Stream) { check(t, s.Purge(t.Context())) })
		bad.Data = []byte("bad")
		c, messages := subject(name+".>"), []nats.Message{{Subject: name + ".ok", Data: []byte("a")}, bad, {Subject: name + ".ok", Data: []byte("b")}}
		mustSay(t, writeSubject(t.TempDir(), c, bad), cause)
		c.DeadLetters = name + ".dead"
		check(t, writeSubject(t.TempDir(), c, messages...))
		natsMustEqual(t, dataOf(t, name+".ok"), []string{"a", "b"})
		letter := messagesOf(t, c.DeadLetters)[0]
		whole := fmt.Sprint(letter.Headers(), string(letter.Data()))
		if !strings.Contains(whole, bad.Subject) || !strings.Contains(whole, bad.Header.Get("Note")) || !strings.HasSuffix(whole, "bad") {
			t.Errorf("the letter for %q has lost something: %.200q", cause, whole)
		}
	}
}

func testNATSStrangersOnTheSubject(t *testing.T) {
	name, dir := makeStream(t, jetstream.StreamConfig{}), t.TempDir()
	in, out := subject(name+".in"), subject(name+".out")
	var want []string
	for round := range 2 {
		job := start(t, dir, natsCopy(in, out))
		for i := range 2 {
			strangers, own := natsNumbers(0, 20), fmt.Sprint("own ", round, i)
			publish(out.Subject, strangers...)
			publish(in.Subject, own)
			eventually(t, "it commits", func() bool { return int(job.Report().Delivered) > i || job.Report().Ended })
			want = append(append(want, strangers...), own)
		}
		check(t, job.Drain(t.Context()))
	}
	natsMustEqual(t, dataOf(t, out.Subject), want)
}

// testNATSMarkerOutlastsRetention has others push the sink's messages out of their stream, while it runs and while it does not.
func testNATSMarkerOutlastsRetention(t *testing.T) {
	in, name := subject(makeStream(t, jetstream.StreamConfig{})+".in"), makeStream(t, jetstream.StreamConfig{MaxMsgs: 3})
	out, dir, old := subject(name+".out"), t.TempDir(), t.TempDir()
	for round := range 2 {
		job := start(t, dir, natsCopy(in, out))
		for i := range 2 {
			publish(in.Subject, fmt.Sprint(round, i))
			eventually(t, "it commits", func() bool { return int(job.Report().Delivered) > i || job.Report().Ended })
			if err := job.Report().Err; err != "" {
				t.Fatal(err)
			}
			mustHave(t, dataOf(t, out.Subject), fmt.Sprint(round, i))
			publish(name+".other", "1", "2", "3")
		}
		check(t, job.Drain(t.Context()))
		if round == 0 {
			natsCopyState(t, dir, old)
		}
	}
	mustSay(t, run(old, natsCopy(in, out)), "no marker")
	mustHave(t, dataOf(t, out.Subject))
}

func testNATSFullStream(t *testing.T) {
	config := jetstream.StreamConfig{MaxMsgs: 5, Discard: jetstream.DiscardNew}
	useJetStream(func(js jetstream.JetStream) { config.AllowAtomicPublish = !natsIsBefore212(js) })
	name, f := makeStream(t, config), durableFlow("job")
	nats.Sink(mapped(flow.FromSlice(f, "in", natsNumbers(0, 50)), "message", messageOf), "out", subject(name+".out"))
	job := start(t, t.TempDir(), f)
	eventually(t, "it fills the stream, and says so", func() bool { return natsTroubled(job, "maximum messages exceeded") && len(dataOf(t, name+".out")) == 5 })
	useJetStream(func(js jetstream.JetStream) {
		config.Name, config.Subjects, config.MaxMsgs = name, []string{name + ".>"}, 100
		must(js.UpdateStream(t.Context(), config))
	})
	check(t, job.Wait(t.Context()))
	natsMustEqual(t, dataOf(t, name+".out"), natsNumbers(0, 50))
}

func BenchmarkNATSSink(b *testing.B) {
	needServers(b)
	for _, batches := range []bool{false, true} {
		b.Run(fmt.Sprint("AllowAtomicPublish=", batches), func(b *testing.B) {
			messages := make([]nats.Message, 20_000)
			for b.Loop() {
				name := unique()
				useJetStream(func(js jetstream.JetStream) {
					must(js.CreateStream(b.Context(), jetstream.StreamConfig{Name: name, AllowAtomicPublish: batches}))
				})
				check(b, writeSubject(b.TempDir(), subject(name), messages...))
			}
			b.ReportMetric(float64(b.N*len(messages))/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
