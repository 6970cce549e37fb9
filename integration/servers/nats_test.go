package servers_test

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime/connect/connecttest"
	"github.com/actord/actord/runtime/connect/nats"
	"github.com/actord/actord/runtime/flow"
)

func subject(name string) nats.Config {
	return nats.Config{URL: "nats://" + address(4), Subject: name, Options: []natsgo.Option{natsgo.UserInfo("actord", "secret")}}
}

// useJetStream lends a connection that is closed afterwards, so that none outlasts an outage.
func useJetStream(do func(jetstream.JetStream)) {
	conn := must(natsgo.Connect(subject("").URL, subject("").Options...))
	defer conn.Close()
	do(must(jetstream.New(conn)))
}

// makeStream returns the name of one that has all the subjects below that.
func makeStream(t *testing.T, config jetstream.StreamConfig) string {
	config.Name = cmp.Or(config.Name, unique())
	config.Subjects = []string{config.Name + ".>"}
	useJetStream(func(js jetstream.JetStream) { must(js.CreateStream(t.Context(), config)) })
	return config.Name
}

func publish(to string, texts ...string) {
	useJetStream(func(js jetstream.JetStream) {
		var answers []jetstream.PubAckFuture
		for _, text := range texts {
			answers = append(answers, must(js.PublishAsync(to, []byte(text))))
		}
		for _, answer := range answers {
			select {
			case <-answer.Ok():
			case err := <-answer.Err():
				panic(err)
			}
		}
	})
}

func messagesOf(t *testing.T, filter string) (messages []jetstream.Msg) {
	useJetStream(func(js jetstream.JetStream) {
		stream, _, _ := strings.Cut(filter, ".")
		consumer := must(js.CreateConsumer(t.Context(), stream, jetstream.ConsumerConfig{FilterSubject: filter, AckPolicy: jetstream.AckNonePolicy}))
		if n := int(consumer.CachedInfo().NumPending); n > 0 {
			for m := range must(consumer.Fetch(n)).Messages() {
				messages = append(messages, m)
			}
		}
	})
	return messages
}

func dataOf(t *testing.T, filter string) (texts []string) {
	for _, m := range messagesOf(t, filter) {
		texts = append(texts, string(m.Data()))
	}
	return texts
}

func textOf(m nats.Message) string       { return string(m.Data) }
func messageOf(text string) nats.Message { return nats.Message{Data: []byte(text)} }

// natsRig has one stream for both input and output, so that others' messages come between the sink's.
type natsRig rig

func (r natsRig) setUp(t *testing.T) {
	makeStream(t, jetstream.StreamConfig{Name: r.Name, Duplicates: 100 * time.Millisecond})
}
func (r natsRig) feed(_ *testing.T, words []string) { publish(r.Name+".in", words...) }
func (r natsRig) output(t *testing.T) []string      { return dataOf(t, r.Name+".out.>") }
func (natsRig) isCommit(sent []byte) bool           { return bytes.Contains(sent, []byte("Actord-Marker")) }

func (r natsRig) source(f *flow.Flow) flow.Stream[string] {
	c := subject(r.Name + ".in")
	c.Timeout = 10 * timeout
	return mapped(nats.Source(f, "in", c), "word", textOf)
}

func (r natsRig) sink(counts flow.Stream[string], loser *replyLoser) {
	c := subject(r.Name + ".out.*")
	c.Timeout, c.Options = timeout, append(c.Options, natsgo.SetCustomDialer(loser))
	nats.Sink(mapped(counts, "message", func(text string) nats.Message {
		return nats.Message{Subject: r.Name + ".out." + text[:5], Data: []byte(text)}
	}), "out", c)
}

func TestNATS(t *testing.T) {
	needServers(t)
	t.Parallel()
	for _, retention := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.WorkQueuePolicy} {
		t.Run("log with "+retention.String(), func(t *testing.T) {
			connecttest.TestLog(t, func(t *testing.T) connecttest.Source[nats.Message, nats.Position] {
				name := makeStream(t, jetstream.StreamConfig{Retention: retention})
				return connecttest.Source[nats.Message, nats.Position]{Open: subject(name + ".in.*").Log, Text: textOf, Append: func(partition int, texts []string) {
					publish(fmt.Sprint(name, ".in.", partition), texts...)
					publish(name+".other", "not ours")
				}}
			})
		})
	}
	for kind, config := range map[string]jetstream.StreamConfig{"committer": {}, "committer with batches and limits": {AllowAtomicPublish: true, MaxAge: time.Hour}} {
		t.Run(kind, func(t *testing.T) {
			connecttest.TestCommitter(t, func(t *testing.T) connecttest.Destination[nats.Message] {
				c := subject(makeStream(t, config) + ".out")
				return connecttest.Destination[nats.Message]{Open: c.Committer, Value: messageOf, Texts: func() []string { return dataOf(t, c.Subject) }}
			})
		})
	}
	t.Run("what cannot be read", testNATSSourceErrors)
	t.Run("what cannot be written", testNATSSinkErrors)
	t.Run("gaps", testNATSGaps)
	t.Run("what is no loss", testNATSWhatIsNoLoss)
	t.Run("following a stream with interest retention", testNATSFollowingInterest)
	t.Run("a changed subject", testNATSChangedSubject)
	t.Run("a refused consumer", testNATSRefusedConsumer)
	t.Run("lag while held back", testNATSLagWhileHeldBack)
	t.Run("unstorable messages", testNATSUnstorableMessages)
	t.Run("strangers on the subject", testNATSStrangersOnTheSubject)
	t.Run("a marker that expires", testNATSMarkerOutlastsRetention)
	t.Run("a full stream", testNATSFullStream)
	t.Run("traces", testNATSTraces)
	t.Run("missed heartbeats", testNATSOutlastsSilence)
	testFaults(t, "nats")
}

// natsOutputs has a destination for each directory of state.
var natsOutputs sync.Map

// readSubject returns what one run commits.
func readSubject(dir string, c nats.Config) ([]string, error) {
	kept, _ := natsOutputs.LoadOrStore(dir, new(fake.Destination[string]))
	f, out := durableFlow("job"), kept.(*fake.Destination[string])
	before := len(out.Values())
	c.StopAtEnd = true
	flow.CommitTo(mapped(nats.Source(f, "in", c), "text", textOf), "out", out.Open)
	err := run(dir, f)
	return out.Values()[before:], err
}

func writeSubject(dir string, c nats.Config, messages ...nats.Message) error {
	f := durableFlow("job")
	nats.Sink(flow.FromSlice(f, "in", messages), "out", c)
	return run(dir, f)
}

func testNATSSourceErrors(t *testing.T) {
	_, err := readSubject(t.TempDir(), subject("missing"))
	mustSay(t, err, `no stream has the subject "missing"`)
	name, dir := makeStream(t, jetstream.StreamConfig{MaxMsgs: 2}), t.TempDir()
	c, wrong := subject(name+".in"), subject(name+".in")
	wrong.Options = []natsgo.Option{natsgo.UserInfo("actord", "wrong")}
	_, err = readSubject(dir, wrong)
	mustSay(t, err, "Authorization Violation")
	mustSay(t, writeSubject(t.TempDir(), wrong, messageOf("a")), "Authorization Violation")

	publish(c.Subject, "read")
	mustHave(t, must(readSubject(dir, c)), "read")
	publish(c.Subject, "deleted", "left", "last")
	_, err = readSubject(dir, c)
	mustSay(t, err, "from sequence 2", "retention has deleted those before 3", "AllowLoss")
	lenient := c
	lenient.AllowLoss = true
	mustHave(t, must(readSubject(dir, lenient)), "left", "last")

	useJetStream(func(js jetstream.JetStream) { check(t, js.DeleteStream(t.Context(), name)) })
	makeStream(t, jetstream.StreamConfig{Name: name})
	publish(c.Subject, "1", "2", "3", "4", "5")
	_, err = readSubject(dir, c)
	mustSay(t, err, "made again")
	mustHave(t, must(readSubject(dir, lenient)), "1", "2", "3", "4", "5")
}

func testNATSSinkErrors(t *testing.T) {
	mustSay(t, writeSubject(t.TempDir(), subject("missing"), messageOf("a")), `no stream has the subject "missing"`)
	queue := makeStream(t, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	mustSay(t, writeSubject(t.TempDir(), subject(queue+".out"), messageOf("a")), "removes messages as they are read", "flow.AtOnce")

	for limit, size := range map[int32]int{0: 1 << 20, 2000: 5000} { // the server's, and the stream's
		name, dir := makeStream(t, jetstream.StreamConfig{MaxMsgSize: limit}), t.TempDir()
		c, large := subject(name+".*"), strings.Repeat("x", size)
		mustSay(t, writeSubject(t.TempDir(), c, nats.Message{Subject: "elsewhere"}), `"elsewhere", which is not one of`)
		messages := []nats.Message{{Subject: name + ".out", Data: []byte("a")}, {Subject: name + ".out", Data: []byte(large)}, {Subject: name + ".out", Data: []byte("b")}}
		mustSay(t, writeSubject(dir, c, messages...), "too large", "DeadLetters")
		c.DeadLetters = name + ".dead"
		check(t, writeSubject(dir, c, messages...))
		mustHave(t, dataOf(t, name+".out"), "a", "b")
		if strings.Join(dataOf(t, c.DeadLetters), "") != large || !strings.HasPrefix(messagesOf(t, c.DeadLetters)[0].Headers().Get("Actord-Part"), "1/") {
			t.Errorf("the letters are %.20q", dataOf(t, c.DeadLetters))
		}
	}
}

func testNATSTraces(t *testing.T) {
	name, f := makeStream(t, jetstream.StreamConfig{}), durableFlow("job")
	useJetStream(func(js jetstream.JetStream) {
		must(js.PublishMsg(t.Context(), &natsgo.Msg{Subject: name + ".in", Header: natsgo.Header{"traceparent": {traceParent}, "Own": {"kept"}}}, jetstream.WithMsgID("once")))
	})
	in := subject(name + ".in")
	in.StopAtEnd = true
	nats.Sink(mapped(nats.Source(f, "in", in), "move", func(m nats.Message) nats.Message { m.Subject = ""; return m }), "out", subject(name+".out"), flow.AtOnce())
	check(t, start(t, t.TempDir(), f, traced(t)).Wait(t.Context()))
	if got := messagesOf(t, name+".out")[0].Headers(); !strings.Contains(got.Get("traceparent"), traceID) || got.Get("traceparent") == traceParent || got.Get("Own") != "kept" {
		t.Errorf("its headers are %v", got)
	}
}

// testNATSOutlastsSilence deletes the source's consumer, which is what a server does to one that it has not heard from.
func testNATSOutlastsSilence(t *testing.T) {
	name, f := makeStream(t, jetstream.StreamConfig{}), durableFlow("job")
	got := collect(nats.Source(f, "in", subject(name+".in")), textOf)
	start(t, t.TempDir(), f)
	for i := range 3 {
		publish(name+".in", fmt.Sprint(i))
		eventually(t, "it is read", func() bool { return len(got()) > i })
		useJetStream(func(js jetstream.JetStream) {
			for consumer := range must(js.Stream(t.Context(), name)).ConsumerNames(t.Context()).Name() {
				_ = js.DeleteConsumer(t.Context(), name, consumer) // it may have gone by itself
			}
		})
	}
	mustHave(t, got(), "0", "1", "2")
}
