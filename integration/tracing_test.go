package integration_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/actord/actord/internal/telemetry/otlptest"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/daemon"
	"github.com/actord/actord/runtime/flow"
)

const (
	tracingNodeArgs = "TRACING_NODE_ARGS" // turns the test into one of its nodes
	tracedMessages  = 40
	tracedWork      = 2 * time.Millisecond
)

// tracedFlow runs from node a through b and c, and back.
func tracedFlow() *flow.Flow {
	f := flow.New("orders", qos.Deadline(50*time.Millisecond, 1))
	enriched := flow.Map(flow.FromSlice(f, "in", make([]int, tracedMessages)), "enrich", func(ctx context.Context, v int) (int, error) {
		_, query := trace.SpanFromContext(ctx).TracerProvider().Tracer("user").Start(ctx, "query")
		defer query.End()
		time.Sleep(tracedWork)
		return v, nil
	}, flow.On("b"))
	scored := flow.Map(enriched, "score", func(_ context.Context, v int) (int, error) { return v, nil }, flow.On("c"))
	flow.Sink(scored, "store", func(context.Context, int) error { return nil })
	return f
}

type tracingResult struct {
	Report  runtime.FlowReport
	Slowest []runtime.Waterfall
}

// serveTracingNode is a daemon that prints its address and, as the owner, the
// result. It runs until its input closes.
func serveTracingNode(args []string) int {
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	return daemon.Run(ctx, args, func(ctx context.Context, node *runtime.Node) error {
		out, f := json.NewEncoder(os.Stdout), tracedFlow()
		if err := cmp.Or(node.Register(f), out.Encode(node.Addr())); err != nil || slices.Contains(args, "--join") {
			return err
		}
		if err := node.AwaitMembers(ctx, 3, "orders"); err != nil {
			return err
		}
		job, err := node.Deploy(ctx, f)
		if err != nil {
			return err
		}
		return cmp.Or(job.Wait(ctx), out.Encode(tracingResult{job.Report(), node.Monitor().Slowest()}))
	})
}

// startTracingNode returns a node's address, a function that reads the next thing
// it prints, and one that has it exit.
func startTracingNode(t *testing.T, receiver *otlptest.Receiver, protocol, args string) (addr string, read func(any), exit func()) {
	var log bytes.Buffer
	node := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	node.Stderr, node.Env = &log, []string{
		tracingNodeArgs + "=--admin off " + args,
		"OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.Endpoints[protocol],
		"OTEL_BSP_SCHEDULE_DELAY=100", "GORACE=atexit_sleep_ms=0",
	}
	in, inErr := node.StdinPipe()
	out, outErr := node.StdoutPipe()
	if err := cmp.Or(inErr, outErr, node.Start()); err != nil {
		t.Fatal(err)
	}
	exit = sync.OnceFunc(func() {
		if err := cmp.Or(in.Close(), node.Wait()); err != nil || t.Failed() {
			t.Errorf("%s: %v\n%s", args, err, &log)
		}
	})
	t.Cleanup(exit)
	printed := json.NewDecoder(out)
	read = func(into any) {
		if err := printed.Decode(into); err != nil {
			t.Fatalf("%s: %v", args, err)
		}
	}
	read(&addr)
	return addr, read, exit
}

func TestTracesOfThreeNodesAreWholeAndAddUp(t *testing.T) {
	if args := os.Getenv(tracingNodeArgs); args != "" {
		os.Exit(serveTracingNode(strings.Fields(args)))
	}
	receiver := otlptest.Start(t)
	addr, read, exitA := startTracingNode(t, receiver, "http/protobuf", "--node a")
	_, _, exitB := startTracingNode(t, receiver, "grpc", "--node b --join "+addr)
	_, _, exitC := startTracingNode(t, receiver, "http/protobuf", "--node c --join "+addr)
	var result tracingResult
	read(&result)
	exitC()
	exitB()
	exitA()

	traces := map[string][]otlptest.Span{}
	for _, span := range receiver.Spans() {
		id := fmt.Sprintf("%x", span.TraceId)
		traces[id] = append(traces[id], span)
	}
	if len(traces) != tracedMessages {
		t.Fatalf("got %d traces, want %d", len(traces), tracedMessages)
	}
	delays := map[string]time.Duration{}
	var total, longest, overlaps time.Duration
	for id, spans := range traces {
		delay, overlap := addUpTrace(t, tracePath(t, spans))
		delays[id], total, longest = delay, total+delay, max(longest, delay)
		overlaps += overlap
	}
	t.Logf("of %v of delay, %v is in two spans", total, overlaps)
	if overlaps > total/4 {
		t.Error("that is more than a loaded machine can explain")
	}
	if mean := total / tracedMessages; (mean-result.Report.Mean).Abs() > 1 || longest != result.Report.Max {
		t.Errorf("the traces have a mean delay of %v and a longest of %v, but the report is\n%v", mean, longest, result.Report)
	}
	if w := result.Slowest[0]; w.Delay != longest || delays[w.TraceID] != longest || len(w.Steps) != 7 {
		t.Errorf("the slowest waterfall is not the longest trace, of %v: %+v", longest, w)
	}

	// Each node exports the metrics of its own stages, and of its links.
	var served float64
	last := map[string]float64{}
	for _, export := range receiver.Metrics("actord.stage.served") {
		for _, point := range export.GetSum().DataPoints {
			last[fmt.Sprint(point.Attributes)] = point.GetAsDouble()
		}
	}
	for _, n := range last {
		served += n
	}
	if links := receiver.Metrics("actord.link.sent"); served != 3*tracedMessages || len(last) != 3 || len(links) == 0 {
		t.Errorf("%d exports of links, and the stages served %v", len(links), last)
	}
}

// tracePath checks a trace's tree, and returns its spans from source to sink.
func tracePath(t *testing.T, spans []otlptest.Span) (path []otlptest.Span) {
	t.Helper()
	child := func(parent []byte, name, node string) otlptest.Span {
		i := slices.IndexFunc(spans, func(s otlptest.Span) bool { return s.Name == name && bytes.Equal(s.ParentSpanId, parent) })
		if i < 0 || spans[i].Get("service.instance.id").GetStringValue() != node {
			t.Fatalf("no span %q from node %s has the right parent: %v", name, node, spans)
		}
		return spans[i]
	}
	var parent []byte
	for _, want := range [][2]string{
		{"send in", "a"}, {"receive a → b", "b"}, {"process enrich", "b"}, {"receive b → c", "c"},
		{"process score", "c"}, {"receive c → a", "a"}, {"process store", "a"},
	} {
		span := child(parent, want[0], want[1])
		path, parent = append(path, span), span.SpanId
	}
	child(path[2].SpanId, "query", "b")
	if len(spans) != len(path)+1 || spanTime(path[2], "actord.service") < tracedWork {
		t.Fatalf("a span is repeated, or lacks its work: %v", spans)
	}
	return path
}

func spanTime(span otlptest.Span, key string) time.Duration {
	return time.Duration(math.Round(span.Get(key).GetDoubleValue() * 1e9))
}

// addUpTrace sums waits, services and link times, and fails if any time is left
// out. Some may be in two spans, and counts once: a stage can be descheduled
// after it emits, and an age that crosses a link is an estimate.
func addUpTrace(t *testing.T, path []otlptest.Span) (delay, overlap time.Duration) {
	t.Helper()
	for _, span := range path {
		parts := spanTime(span, "actord.wait") + spanTime(span, "actord.service") + spanTime(span, "actord.link")
		if lasted := time.Duration(span.EndTimeUnixNano - span.StartTimeUnixNano); lasted != parts {
			t.Errorf("%q lasted %v, but its parts come to %v", span.Name, lasted, parts)
		}
		twice := delay + parts - spanTime(span, "actord.age")
		if twice < 0 {
			t.Errorf("%v before %q is in no span", -twice, span.Name)
		}
		delay, overlap = delay+parts-twice, overlap+twice
	}
	return delay, overlap
}
