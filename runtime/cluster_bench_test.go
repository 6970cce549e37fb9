package runtime_test

import (
	"bytes"
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

type smallRecord struct {
	ID    int
	Value float64
}

// twoNodes starts nodes a and b on loopback, and returns a.
func twoNodes(b *testing.B, flows ...*flow.Flow) *runtime.Node {
	var nodes []*runtime.Node
	var join []string
	for _, name := range []string{"a", "b"} {
		n, err := runtime.Start(b.Context(), runtime.WithCluster(runtime.ClusterConfig{Node: name, Join: join}))
		if err == nil {
			b.Cleanup(func() { _ = n.Shutdown(expiredContext()) })
			err = n.Register(flows...)
		}
		if err != nil {
			b.Fatal(err)
		}
		nodes, join = append(nodes, n), []string{n.Addr()}
	}
	if err := nodes[0].AwaitMembers(b.Context(), 2, flows[0].Name()); err != nil {
		b.Fatal(err)
	}
	return nodes[0]
}

func deployAndWait(b *testing.B, n *runtime.Node, f *flow.Flow) runtime.FlowReport {
	job, err := n.Deploy(b.Context(), f)
	if err == nil {
		err = job.Wait(b.Context())
	}
	if err != nil {
		b.Fatal(err)
	}
	return job.Report()
}

// BenchmarkLink sends small records from a source on one node to a sink on
// another, acknowledged, and then the same records in the same encoding, one to
// a message and unacknowledged, from one plain Proto.Actor system to another.
func BenchmarkLink(b *testing.B) {
	records := make([]smallRecord, b.N)
	for i := range records {
		records[i] = smallRecord{i, float64(i) / 3}
	}
	f := flow.New("records", qos.Linear(1))
	flow.Sink(flow.FromSlice(f, "source", records), "sink", discard, flow.On("b"))
	a := twoNodes(b, f)
	b.ResetTimer()
	if report := deployAndWait(b, a, f); report.Delivered != int64(b.N) {
		b.Fatalf("delivered %d of %d", report.Delivered, b.N)
	}
	b.StopTimer()
	plain := sendOverPlainRemote(b, records)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "link-records/s")
	b.ReportMetric(float64(b.N)/plain.Seconds(), "remote-records/s")
	b.ReportMetric(float64(plain)/float64(b.Elapsed()), "ratio")
}

func sendOverPlainRemote(b *testing.B, records []smallRecord) time.Duration {
	var systems [2]*actor.ActorSystem
	for i := range systems {
		systems[i] = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
		r := remote.NewRemote(systems[i], remote.Configure("127.0.0.1", 0))
		r.Start()
		defer r.Shutdown(false)
	}
	coder, _ := codec.For[smallRecord]()
	arrived := make(chan struct{})
	far := systems[1].Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		if m, ok := ctx.Message().(*wrapperspb.BytesValue); ok {
			var r smallRecord
			if _, err := coder.Decode(m.Value, &r); err != nil {
				b.Error(err)
			}
			if r.ID < 0 || r.ID == len(records)-1 {
				arrived <- struct{}{}
			}
		}
	}))
	to := actor.NewPID(far.Address, far.Id)
	var buffer []byte
	send := func(r *smallRecord) {
		buffer, _ = coder.Append(buffer[:0], r) // numbers always encode
		systems[0].Root.Send(to, &wrapperspb.BytesValue{Value: bytes.Clone(buffer)})
	}
	send(&smallRecord{ID: -1}) // to connect before the clock starts
	<-arrived
	start := time.Now()
	for i := range records {
		send(&records[i])
	}
	<-arrived
	return time.Since(start)
}

// BenchmarkUrgentBesideBulk sends an alert every 2 ms over a link that is idle,
// that has an edge waiting for credit, and that has one moving all it can.
func BenchmarkUrgentBesideBulk(b *testing.B) {
	block := make([]byte, 1024)
	for _, c := range []struct {
		name    string
		archive func(context.Context, []byte) error
	}{
		{"alone", nil},
		{"backed-up", func(context.Context, []byte) error { time.Sleep(5 * time.Millisecond); return nil }},
		{"flooding", discard[[]byte]},
	} {
		b.Run(c.name, func(b *testing.B) {
			alerts, bulk := flow.New("alerts", qos.Deadline(20*time.Millisecond, 100)), flow.New("bulk", qos.Linear(0.001))
			flow.Sink(flow.Source(alerts, "alerts", func(ctx context.Context, e *flow.Emitter[int]) (err error) {
				for i := 0; i < b.N && err == nil; i++ {
					time.Sleep(2 * time.Millisecond)
					err = e.Emit(ctx, i)
				}
				return err
			}), "page", discard, flow.On("b"))
			flows := []*flow.Flow{alerts}
			if c.archive != nil {
				flow.Sink(flow.FromSeq(bulk, "blocks", func(yield func([]byte) bool) {
					endless(func(int) bool { return yield(block) })
				}), "archive", c.archive, flow.On("b"))
				flows = append(flows, bulk)
			}
			a := twoNodes(b, flows...)
			for _, f := range flows[1:] {
				if _, err := a.Deploy(b.Context(), f); err != nil {
					b.Fatal(err)
				}
			}
			b.ResetTimer()
			report := deployAndWait(b, a, alerts)
			b.ReportMetric(report.P50.Seconds()*1000, "p50-ms")
			b.ReportMetric(report.P99.Seconds()*1000, "p99-ms")
			b.ReportMetric(float64(a.Members()[1].BytesSent)/1e6/b.Elapsed().Seconds(), "link-MB/s")
		})
	}
}
