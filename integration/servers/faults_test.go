package servers_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// A rig is a job that counts each word of its input, and the means to feed it and to read its output. It is plain data.
type rig struct {
	Server, Name, Dir string
	Replicas          int // 0 for any
}

// A connector is what a rig does on one server.
type connector interface {
	setUp(t *testing.T)
	feed(t *testing.T, words []string)
	source(f *flow.Flow) flow.Stream[string]
	sink(counts flow.Stream[string], loser *replyLoser)
	isCommit(sent []byte) bool
	output(t *testing.T) []string
}

// timeout is short, so that an outage can outlast it.
const timeout = time.Second

func (r rig) connector() connector {
	return map[string]connector{
		"kafka": kafkaRig(r), "postgres": sqlRig(r), "mysql": sqlRig(r), "sqlite": sqlRig(r), "nats": natsRig(r),
		"growing file": fileRig(r), "files": fileRig(r),
	}[r.Server]
}

func (r rig) flow(opts ...flow.FlowOption) (*flow.Flow, *replyLoser) {
	f, c := durableFlow(r.Name, opts...), r.connector()
	loser := &replyLoser{isCommit: c.isCommit}
	c.sink(flow.Process(flow.KeyBy(c.source(f), strings.Clone), "count", func(_ context.Context, word string, n *int, _ string, emit func(string)) error {
		*n++
		emit(fmt.Sprint(word, "-", *n))
		return nil
	}, flow.Parallel(cmp.Or(r.Replicas, 1+rand.IntN(3)))), loser)
	return f, loser
}

const jobVariable = "SERVERS_TEST_JOB"

// runChild runs a rig's job until it is killed, or its parent has gone. It prints a line at its first commit.
func runChild(described string) {
	var r rig
	if err := json.Unmarshal([]byte(described), &r); err != nil {
		panic(err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	f, _ := r.flow()
	job := must(must(runtime.Start(context.Background(), runtime.WithDataDir(r.Dir))).Deploy(context.Background(), f))
	for job.Report().Delivered == 0 && !job.Report().Ended {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("it has committed")
	panic(job.Wait(context.Background()))
}

// trial feeds a rig, and knows what its output must be.
type trial struct {
	*testing.T
	rig
	counts map[string]int
	want   []string
}

func newTrial(t *testing.T, server string) *trial {
	tr := &trial{T: t, rig: rig{Server: server, Name: unique(), Dir: t.TempDir()}, counts: map[string]int{}}
	tr.connector().setUp(t)
	return tr
}

func (t *trial) feed(n int) {
	words := make([]string, n)
	for i := range words {
		words[i] = fmt.Sprint("word", len(t.want)*7%23)
		t.counts[words[i]]++
		t.want = append(t.want, fmt.Sprint(words[i], "-", t.counts[words[i]]))
	}
	t.connector().feed(t.T, words)
}

// settle waits for a job to have committed all, and checks that a reader sees each result once.
func (t *trial) settle(job *runtime.Job) {
	t.Helper()
	eventually(t.T, "all is committed", func() bool { return job.Report().Ended || len(t.connector().output(t.T)) >= len(t.want) })
	if r := job.Report(); r.Ended {
		t.Fatalf("the job has ended: %s", r.Err)
	}
	mustHave(t.T, t.connector().output(t.T), t.want...)
}

func (t *trial) finish(job *runtime.Job) {
	t.Helper()
	t.settle(job)
	check(t.T, job.Drain(t.Context()))
	mustHave(t.T, t.connector().output(t.T), t.want...)
}

func (t *trial) start(dir string) (*runtime.Job, *replyLoser) {
	f, loser := t.flow()
	return start(t.T, dir, f), loser
}

var kills = flag.Int("kills", 20, "how many times to kill a job on each server")

// testKills kills a job at some moment after its first commit or, one time in five, as it starts.
func testKills(t *testing.T, server string) {
	kills, tr, random := *kills, newTrial(t, server), rand.New(rand.NewPCG(1, 2))
	if serversDir == "" {
		kills = 5
	}
	for kill := range kills {
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), jobVariable+"="+string(must(json.Marshal(tr.rig))), brokerVariable+"="+broker()), os.Stderr
		input, output := must(child.StdinPipe()), must(child.StdoutPipe())
		check(t, child.Start())
		if tr.feed(20); kill%5 != 4 {
			must(bufio.NewReader(output).ReadString('\n'))
		}
		for range random.IntN(6) {
			tr.feed(20)
			time.Sleep(time.Duration(random.IntN(15_000)) * time.Microsecond)
		}
		check(t, child.Process.Kill())
		if _, _ = child.Wait(), input.Close(); child.ProcessState.Exited() {
			t.Fatalf("the job ended by itself: %v", child.ProcessState)
		}
	}
	job, _ := tr.start(tr.Dir)
	tr.finish(job)
}

// testOutages strikes with commits under way. Each outage is longer than the timeout of a transaction.
func testOutages(t *testing.T, server string) {
	needServers(t)
	t.Cleanup(func() { control(t, "thaw", server); control(t, "start", server) })
	tr := newTrial(t, server)
	job, _ := tr.start(tr.Dir)
	for _, outage := range [][2]string{{"freeze", "thaw"}, {"kill", "start"}} {
		tr.feed(10)
		tr.settle(job)
		for range 5 {
			tr.feed(400)
		}
		control(t, outage[0], server)
		if server == "postgres" || server == "mysql" { // whose input is a file
			tr.feed(10)
		}
		time.Sleep(4 * timeout)
		control(t, outage[1], server)
	}
	tr.feed(10)
	tr.finish(job)
}

func testLostReplies(t *testing.T, server string) {
	tr := newTrial(t, server)
	job, loser := tr.start(tr.Dir)
	for range 4 {
		loser.armed.Store(true)
		tr.feed(300)
		if tr.settle(job); loser.armed.Load() {
			t.Fatal("no reply was lost")
		}
	}
	tr.finish(job)
}

// testSecondCopy starts one with no state, and then one with a copy of the first's.
func testSecondCopy(t *testing.T, server string) {
	tr := newTrial(t, server)
	first, _ := tr.start(tr.Dir)
	tr.feed(10)
	tr.settle(first)
	stranger, _ := tr.start(t.TempDir())
	mustSay(t, stranger.Wait(t.Context()), "the output of other state")

	copied, reader := t.TempDir(), must(checkpoint.Inspect(context.Background(), checkpoint.Place{DataDir: tr.Dir}, checkpoint.Dir("", tr.Name)))
	check(t, reader.Copy(context.Background(), checkpoint.Place{DataDir: copied}))
	reader.Close()
	second, _ := tr.start(copied)
	eventually(t, "one of the two stops", func() bool {
		tr.feed(10)
		return first.Report().Ended || second.Report().Ended
	})
	if first.Report().Ended {
		first, second = second, first
	}
	mustSay(t, second.Wait(t.Context()), "this state has not made")
	tr.feed(10)
	tr.finish(first)
}

// testFaults runs in turn the tests that each server must pass.
func testFaults(t *testing.T, server string) {
	t.Run("kills", func(t *testing.T) { testKills(t, server) })
	t.Run("a second copy", func(t *testing.T) { testSecondCopy(t, server) })
	if server != "sqlite" {
		t.Run("lost replies", func(t *testing.T) { testLostReplies(t, server) })
		t.Run("outages", func(t *testing.T) { testOutages(t, server) })
	}
}
