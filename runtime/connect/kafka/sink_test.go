package kafka_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/actord/actord/runtime/connect/kafka"
	"github.com/actord/actord/runtime/flow"
)

const markerGroup = "actord.job.out.marker"

// copying returns a flow from "in" to a sink. A value "TOPIC:TEXT" chooses its topic.
func (b *broker) copying(f *flow.Flow, open func(flow.Site) flow.Committer[kafka.Record], stopAtEnd bool) *flow.Flow {
	in := b.config("in")
	in.StopAtEnd = stopAtEnd
	flow.CommitTo(mapped(kafka.Source(f, "in", in), "route", func(r kafka.Record) kafka.Record {
		if topic, text, chooses := bytes.Cut(r.Value, []byte(":")); chooses {
			r.Topic, r.Value = string(topic), text
		}
		return r
	}), "out", open)
	return f
}

func (b *broker) copyAll(c kafka.Config) error {
	return b.start(b.copying(durableFlow(), c.Committer, true)).wait()
}

// pass adds a record to "in", and waits for a running job to deliver it.
func (b *broker) pass(j job, text string) {
	b.t.Helper()
	before := j.Report().Delivered
	b.put(0, text)
	j.until("it is delivered", func() bool { return j.Report().Delivered > before })
}

func TestRecordDoesNotGoBackToItsOrigin(t *testing.T) {
	b := newBroker(t, 1)
	b.put(0, "plain", "dead:chosen")
	check(t, b.copyAll(b.config("out")))
	mustBe(t, b.values("out"), "plain")
	mustBe(t, b.values("dead"), "chosen")

	b.put(0, "nowhere")
	mustSay(t, b.copyAll(b.config()), `back to topic "in"`, "set its Topic")
	mustBe(t, b.values("in"), "plain", "dead:chosen", "nowhere")
}

func TestMirrorNamesItsTopics(t *testing.T) {
	t.Parallel()
	mirror := kafka.Config{Topics: []string{"a", "b"}}.Committer(flow.Site{})
	if r, err := mirror.Prepare(t.Context(), kafka.Record{Topic: "b", Origin: "b"}); err != nil || r.Topic != "b" {
		t.Errorf("it goes to %q, with the error %v", r.Topic, err)
	}
}

func TestMissingTopicOfTheConfigFailsTheJob(t *testing.T) {
	b := newBroker(t, 1)
	c := b.config("late")
	c.DeadLetters = "dead"
	b.put(0, "a")
	mustSay(t, b.copyAll(c), `topic "late" does not exist`)
	check(t, b.CreateTopic("late", 1, nil))
	check(t, b.copyAll(c))
	mustBe(t, b.values("late"), "a")
	mustBe(t, b.values("dead"))
}

func TestRulesAreReadAgainBeforeTheyRefuse(t *testing.T) {
	b := newBroker(t, 1)
	c, large := b.config("out"), strings.Repeat("x", 2000)
	c.DeadLetters = "dead"
	j := b.start(b.copying(durableFlow(), c.Committer, false))
	b.pass(j, "late:early")
	b.pass(j, "no such name!:odd")
	check(t, b.CreateTopic("late", 1, map[string]string{"max.message.bytes": "1000"}))
	b.pass(j, "late:small")
	b.pass(j, "late:"+large)
	must(b.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("3000")}}, "late"))
	b.pass(j, "late:"+large)
	mustBe(t, b.values("late"), "small", large)
	mustBe(t, b.values("dead"), "early", "odd", large)
}

func TestMarkerOutlivesATopic(t *testing.T) {
	for name, topics := range map[string][]string{"of the Config": {"out"}, "chosen by records": nil} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t, 1)
			for _, text := range []string{"out:first", "dead:letter"} {
				b.put(0, text)
				check(t, b.copyAll(b.config(topics...)))
			}
			check(t, b.DeleteTopic("dead"))
			must(b.admin.DeleteOffsets(t.Context(), markerGroup, kadm.TopicsSet{"dead": {0: {}}}))
			b.put(0, "out:third")
			check(t, b.copyAll(b.config(topics...)))
			mustBe(t, b.values("out"), "first", "third")
		})
	}
}

func TestMissingMarkerIsNoNewDestination(t *testing.T) {
	b := newBroker(t, 1)
	b.put(0, "a")
	check(t, b.copyAll(b.config("out")))
	check(t, must(b.admin.DeleteGroup(t.Context(), markerGroup)).Err)
	b.put(0, "b")
	mustSay(t, b.copyAll(b.config("out")), "no marker", "NewDestination")
	mustBe(t, b.values("out"), "a")
}

func TestIdleSinkStoresItsMarkerAgain(t *testing.T) {
	b := newBroker(t, 1)
	j := b.start(b.copying(durableFlow(), b.config("out").RefreshingAfter(200*time.Millisecond), false))
	b.pass(j, "a")
	stored := func() (commits int64, marker flow.Marker) {
		offset := b.offsets(markerGroup)["out"][0]
		check(t, json.Unmarshal([]byte(offset.Metadata), &marker))
		return offset.At, marker
	}
	first, before := stored()
	j.until("it is stored twice more", func() bool {
		commits, marker := stored()
		if marker != before {
			t.Fatalf("the marker was %v, and is %v", before, marker)
		}
		return commits >= first+2
	})
	b.pass(j, "b")
	j.drain()
	mustBe(t, b.values("out"), "a", "b")
}

// refuseBad has "out" refuse each batch in which a value is "a bad one". It returns the count of its batches.
func (b *broker) refuseBad() *atomic.Int64 {
	batches := new(atomic.Int64)
	b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "out", Err: kerr.InvalidRecord, Count: -1, When: func(request kmsg.Request) bool {
		batches.Add(1)
		return bytes.Contains(request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records, []byte("a bad one"))
	}})
	return batches
}

func TestRefusedRecordsAreFoundByHalving(t *testing.T) {
	b := newBroker(t, 1)
	batches := b.refuseBad()
	var records []kafka.Record
	var good, bad []string
	for i := range 20_000 {
		text := fmt.Sprint(i)
		if i == 0 || i == 7777 || i == 7778 || i == 19_999 {
			text += " a bad one"
			bad = append(bad, text)
		} else {
			good = append(good, text)
		}
		records = append(records, kafka.Record{Value: []byte(text)})
	}
	c := b.config("out")
	c.Options = []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression())}
	write := func() error {
		f := durableFlow()
		kafka.Sink(flow.FromSlice(f, "in", records), "out", c)
		return b.start(f).wait()
	}
	mustSay(t, write(), "INVALID_RECORD", "DeadLetters")
	if log := b.PartitionInfo("out", 0); log.LastStableOffset != log.HighWatermark {
		t.Error("the job has left its transaction open")
	}
	c.DeadLetters = "dead"
	check(t, write())
	mustBe(t, b.values("out"), good...)
	mustBe(t, b.values("dead"), bad...)
	if batches.Load() > 1000 {
		t.Errorf("it took %d batches", batches.Load())
	}
}

func TestRecordForAPartitionThatIsNotThere(t *testing.T) {
	b := newBroker(t, 2)
	c := b.config("out")
	c.DeadLetters, c.Options = "dead", []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner())}
	b.put(0, "a", "b")
	b.put(1, "astray")
	check(t, b.copyAll(c))
	mustBe(t, b.values("out"), "a", "b")
	mustBe(t, b.values("dead"), "astray")
}

func TestSlowCommitIsGivenALongerTransaction(t *testing.T) {
	b := newBroker(t, 1)
	const own, longest = 200, 700 // in milliseconds
	var timeout atomic.Int32
	answer(b, kmsg.InitProducerID, func(request *kmsg.InitProducerIDRequest) kmsg.Response {
		switch {
		case request.TransactionalID == nil:
		case request.TransactionTimeoutMillis > longest:
			return &kmsg.InitProducerIDResponse{ErrorCode: kerr.InvalidTransactionTimeout.Code}
		default:
			timeout.Store(request.TransactionTimeoutMillis)
		}
		return nil
	})
	answer(b, kmsg.AddOffsetsToTxn, func(*kmsg.AddOffsetsToTxnRequest) kmsg.Response {
		if timeout.Load() > 2*own {
			return nil
		}
		b.SleepControl(func() { time.Sleep(2 * own * time.Millisecond) })
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: kerr.ProducerFenced.Code}
	})
	c := b.config("out")
	c.Options = []kgo.Opt{kgo.TransactionTimeout(own * time.Millisecond)}
	b.put(0, "a")
	check(t, b.copyAll(c))
	mustBe(t, b.values("out"), "a")
}

// The release read "a", "b" and "c" from brokers that gave topics no IDs. It committed
// the first two, and was stopped with the third in its checkpoint, where it had no Origin.
func TestStateOfTheRelease(t *testing.T) {
	b := newBroker(t, 2)
	check(t, os.CopyFS(b.dir, os.DirFS("testdata/9dab391/state")))
	marker := kadm.Offsets{}
	marker.Add(kadm.Offset{Topic: "out", At: 1, LeaderEpoch: -1, Metadata: string(must(os.ReadFile("testdata/9dab391/marker.json")))})
	check(t, b.admin.CommitAllOffsets(t.Context(), markerGroup, marker))
	b.put(0, "a", "c")
	b.put(1, "b", "d")

	f, in := durableFlow(), b.config("in")
	in.StopAtEnd = true
	kafka.Sink(mapped(kafka.Source(f, "in", in), "move", func(r kafka.Record) kafka.Record {
		return kafka.Record{Key: r.Value, Value: r.Value, Headers: []kafka.Header{{Key: "from", Value: []byte(r.Topic)}}}
	}), "out", b.config("out"))
	check(t, b.start(f).wait())
	var got []string
	for _, r := range b.records("out") {
		got = append(got, fmt.Sprintf("%s=%s %s", r.Key, r.Value, r.Headers))
	}
	mustBe(t, got, "c=c [{from in}]", "d=d [{from in}]")
}
