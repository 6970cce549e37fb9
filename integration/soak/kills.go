//go:build unix

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/flow"
)

// durableVariable holds the directory of a child that runs the durable flow.
const durableVariable = "ACTORD_SOAK_DURABLE"

const customers, feeds = 500, 3

type sale struct{ Customer, Second, Amount int64 }

func (s sale) customer() int64 { return s.Customer }
func (s sale) time() time.Time { return time.Unix(s.Second, 0) }

// runDurably follows files of sales into counts and one-minute totals, until its input closes.
func runDurably(dir string) error {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	f := flow.New("sales", qos.Linear(1), flow.Durable(flow.CheckpointEvery(5*time.Millisecond)))
	lines := file.Read(f, "files", file.Input{Glob: filepath.Join(dir, "*.jsonl"), Follow: true, Poll: 5 * time.Millisecond})
	sales, unreadable := file.JSON[sale](lines, "parse", flow.Parallel(1+rand.IntN(3)))
	byCustomer := flow.KeyBy(flow.EventTime(sales, sale.time, 0), sale.customer)
	counts := flow.Process(byCustomer, "count", func(_ context.Context, customer int64, n *int64, _ sale, emit func(string)) error {
		*n++
		emit(fmt.Sprint("count ", customer, *n))
		return nil
	}, flow.Parallel(1+rand.IntN(4)))
	minutes := flow.Window(byCustomer, "minutes", flow.Tumbling(time.Minute), func(sum int64, s sale) int64 { return sum + s.Amount }, flow.Parallel(1+rand.IntN(4)))
	totals := flow.Map(minutes, "total", func(_ context.Context, p flow.Pane[int64, int64]) (string, error) {
		return fmt.Sprint("minute ", p.Key, p.Start.Unix()/60, p.Value), nil
	})
	failures := flow.Map(unreadable, "failure", func(_ context.Context, f flow.Failure[file.Line]) (string, error) { return f.Value.Text, nil })
	file.WriteTo(flow.Merge(counts, totals, failures), "out", file.Output{Dir: filepath.Join(dir, "out"), MaxSize: 1 << 20})
	if _, err := runtime.Run(ctx, []*flow.Flow{f}, runtime.WithDataDir(filepath.Join(dir, "state"))); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// till writes sales, and works out by itself what the output must be.
type till struct {
	dir     string
	random  *rand.Rand
	seconds [feeds]int64
	counts  map[int64]int64
	minutes map[[2]int64]int64
	want    []string
}

func (t *till) sell(n int) error {
	feed := t.random.IntN(feeds)
	var text []byte
	for range n {
		if t.random.IntN(1000) == 0 {
			t.want = append(t.want, fmt.Sprint("unreadable ", len(t.want)))
			text = fmt.Appendln(text, t.want[len(t.want)-1])
		}
		t.seconds[feed] += t.random.Int64N(2)
		s := sale{t.random.Int64N(customers), t.seconds[feed], t.random.Int64N(100)}
		text = t.record(text, s)
		t.minutes[[2]int64{s.Customer, s.Second / 60}] += s.Amount
	}
	return t.append(feed, text)
}

func (t *till) record(text []byte, s sale) []byte {
	t.counts[s.Customer]++
	t.want = append(t.want, fmt.Sprint("count ", s.Customer, t.counts[s.Customer]))
	return fmt.Appendf(text, `{"Customer":%d,"Second":%d,"Amount":%d}`+"\n", s.Customer, s.Second, s.Amount)
}

func (t *till) append(feed int, text []byte) error {
	f, err := os.OpenFile(filepath.Join(t.dir, fmt.Sprint(feed, ".jsonl")), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Close())
}

// close has a sale in each feed close every window but its own.
func (t *till) close() (err error) {
	for key, sum := range t.minutes {
		t.want = append(t.want, fmt.Sprint("minute ", key[0], key[1], sum))
	}
	for feed := range feeds {
		err = errors.Join(err, t.append(feed, t.record(nil, sale{Second: slices.Max(t.seconds[:]) + 60})))
	}
	return err
}

func (t *till) output() (lines []string) {
	paths, _ := filepath.Glob(filepath.Join(t.dir, "out", "*.txt"))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		lines = slices.AppendSeq(lines, strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' }))
	}
	return lines
}

// runChild runs the flow while meanwhile does, and then kills or drains it.
func (t *till) runChild(kill bool, meanwhile func() error) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(program)
	child.Env, child.Stderr = append(os.Environ(), durableVariable+"="+t.dir), os.Stderr
	input, err := child.StdinPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return err
	}
	if err = meanwhile(); !kill {
		return errors.Join(err, input.Close(), child.Wait())
	}
	_, _ = child.Process.Kill(), child.Wait()
	if child.ProcessState.Exited() {
		return fmt.Errorf("the flow ended before it was killed: %v", child.ProcessState)
	}
	return err
}

// killDurable kills a durable flow at random moments while its input grows, and checks every line of its output.
func killDurable(ctx context.Context, o options, out io.Writer) (err error) {
	t := &till{random: rand.New(rand.NewPCG(1, 1)), counts: map[int64]int64{}, minutes: map[[2]int64]int64{}}
	if t.dir, err = os.MkdirTemp("", "actord-soak-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.dir)) }()
	for feed := range feeds {
		err = errors.Join(err, t.append(feed, nil))
	}
	advanced := 0
	for kills := 0; kills < o.kills && err == nil; kills++ {
		marker := filepath.Join(t.dir, "out", ".marker")
		before, _ := os.ReadFile(marker)
		err = t.runChild(true, func() (err error) {
			for range 1 + t.random.IntN(100) {
				if err = errors.Join(err, t.sell(100)); !pause(ctx, time.Duration(t.random.IntN(3000))*time.Microsecond) {
					return ctx.Err()
				}
			}
			return err
		})
		if after, _ := os.ReadFile(marker); !bytes.Equal(before, after) {
			advanced++
		}
	}
	if err = cmp.Or(err, t.close()); err != nil {
		return err
	}
	err = t.runChild(false, func() error {
		for deadline := time.Now().Add(patience); len(t.output()) < len(t.want) && time.Now().Before(deadline) && pause(ctx, 200*time.Millisecond); { //nolint:revive // the condition is the work
		}
		return ctx.Err()
	})
	got := t.output()
	fmt.Fprintf(out, "%d kills, %d of them after new output; %d lines, and %d expected\n", o.kills, advanced, len(got), len(t.want))
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(t.want))) {
		err = errors.Join(err, errors.New("the output is not that of a run that was never killed"))
	}
	return err
}
