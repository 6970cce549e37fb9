package flow_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// mustRun runs a flow until its sources end.
func mustRun(f *flow.Flow) runtime.FlowReport {
	report, err := runtime.Run(context.Background(), []*flow.Flow{f})
	if err != nil {
		log.Fatal(err)
	}
	return report.Flows[0]
}

func printLine[T any](_ context.Context, v T) error {
	_, err := fmt.Println(v)
	return err
}

// Count words: split lines, key by word, and keep a count for each.
func Example() {
	f := flow.New("words", qos.Linear(1))
	lines := flow.FromSlice(f, "lines", []string{"to be or", "not to be"})
	words := flow.FlatMap(lines, "split", func(_ context.Context, line string, emit func(string)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	})
	counts := flow.Process(flow.KeyBy(words, strings.ToLower), "count",
		func(_ context.Context, word string, count *int, _ string, emit func(string)) error {
			*count++
			emit(fmt.Sprint(word, " ", *count))
			return nil
		})
	flow.Sink(counts, "print", printLine)
	mustRun(f)
	// Output:
	// to 1
	// be 1
	// or 1
	// not 1
	// to 2
	// be 2
}

// Replicas work at the same time, and their results still come out in order.
func ExampleParallel() {
	f := flow.New("squares", qos.Linear(1))
	squares := flow.Map(flow.FromSlice(f, "numbers", []int{3, 2, 1}), "square", func(_ context.Context, n int) (int, error) {
		time.Sleep(time.Duration(n) * time.Millisecond)
		return n * n, nil
	}, flow.Parallel(3))
	flow.Sink(squares, "print", printLine)
	mustRun(f)
	// Output:
	// 9
	// 4
	// 1
}

// Using a stream twice fans it out, and Merge brings streams together.
func ExampleMerge() {
	f := flow.New("extremes", qos.Linear(1))
	celsius := flow.FromSeq(f, "readings", slices.Values([]int{-12, 20, 95}))
	cold := flow.Filter(celsius, "cold", func(c int) bool { return c < 0 })
	hot := flow.Filter(celsius, "hot", func(c int) bool { return c > 90 })
	flow.Sink(flow.Merge(cold, hot), "print", printLine)
	mustRun(f)
	// Unordered output:
	// -12
	// 95
}

func ExampleOnError() {
	f := flow.New("numbers", qos.Linear(1))
	numbers := flow.Map(flow.FromSlice(f, "text", []string{"1", "two", "3"}), "parse",
		func(_ context.Context, text string) (int, error) { return strconv.Atoi(text) },
		flow.OnError(flow.Skip))
	flow.Sink(numbers, "print", printLine)
	report := mustRun(f)
	fmt.Println(report.Failed, "failed:", report.Stages[1].LastError)
	// Output:
	// 1
	// 3
	// 1 failed: strconv.Atoi: parsing "two": invalid syntax
}

// A source learns when all that came of a value has finished, and may then commit it.
func ExampleEmitter_EmitAck() {
	f := flow.New("log", qos.Linear(1))
	records := flow.Source(f, "read", func(ctx context.Context, e *flow.Emitter[string]) error {
		for offset, record := range []string{"first", "second"} {
			commit := func(err error) { fmt.Println("offset", offset, "finished; error:", err) }
			if err := e.EmitAck(ctx, record, time.Now(), commit); err != nil {
				return err
			}
		}
		return e.Close(ctx)
	})
	flow.Sink(records, "store", func(context.Context, string) error { return nil })
	mustRun(f)
	// Unordered output:
	// offset 0 finished; error: <nil>
	// offset 1 finished; error: <nil>
}

// A long computation lets urgent flows in between its steps.
func ExampleYield() {
	f := flow.New("keys", qos.Linear(0.01))
	stretched := flow.Map(flow.FromSlice(f, "secrets", [][32]byte{{}}), "stretch", func(ctx context.Context, key [32]byte) (string, error) {
		for range 10_000 {
			key = sha256.Sum256(key[:])
			flow.Yield(ctx)
		}
		return fmt.Sprint(len(key), " bytes"), ctx.Err()
	})
	flow.Sink(stretched, "print", printLine)
	mustRun(f)
	// Output: 32 bytes
}
