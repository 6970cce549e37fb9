package connecttest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// Destination is one that a test can read.
type Destination[T any] struct {
	// Open is as for [flow.CommitTo].
	Open func(flow.Site) flow.Committer[T]
	// Value returns a value for a text of letters, digits and "-".
	Value func(text string) T
	// Texts returns those of the values that a reader can see, in the order of their commits.
	Texts func() []string
}

// TestCommitter checks a committer. Each check calls empty for a new destination.
func TestCommitter[T any](t *testing.T, empty func(*testing.T) Destination[T]) {
	t.Helper()
	for name, check := range map[string]func(*commitCheck[T]){
		"stores a marker with the values":       (*commitCheck[T]).storesMarker,
		"commits only after the marker before":  (*commitCheck[T]).isConditional,
		"lets only one writer commit":           (*commitCheck[T]).fences,
		"repeats nothing when replies are lost": (*commitCheck[T]).survivesLostReplies,
		"works in a flow with no storage":       (*commitCheck[T]).worksPlain,
	} {
		t.Run(name, func(t *testing.T) { check(&commitCheck[T]{t: t, Destination: empty(t), lineage: uuid.NewString()}) })
	}
}

type commitCheck[T any] struct {
	t *testing.T
	Destination[T]
	lineage string
}

func (c *commitCheck[T]) open() flow.Committer[T] {
	return c.Open(flow.Site{Flow: flowName, Stage: "out", Durable: true})
}

func (c *commitCheck[T]) takeOver() flow.Committer[T] {
	w := c.open()
	must(c.t, w.Fence(c.t.Context()))
	return w
}

// marker returns that of a checkpoint. Its numbers use all their bits.
func (c *commitCheck[T]) marker(n uint64) flow.Marker {
	if n == 0 {
		return flow.Marker{}
	}
	return flow.Marker{Lineage: c.lineage, Checkpoint: 1<<62 + n, Checksum: math.MaxUint32 - uint32(n)}
}

func (c *commitCheck[T]) commit(w flow.Committer[T], after, next uint64, texts ...string) error {
	commit := flow.Commit[T]{At: time.Now(), After: c.marker(after), Marker: c.marker(next)}
	for _, text := range texts {
		v, err := w.Prepare(c.t.Context(), c.Value(text))
		must(c.t, err)
		commit.Values = append(commit.Values, v)
	}
	return w.Commit(c.t.Context(), commit)
}

// has checks the destination through a committer that has not fenced, and so may lag.
func (c *commitCheck[T]) has(checkpoint uint64, texts ...string) {
	c.t.Helper()
	w := c.open()
	eventually(c.t, fmt.Sprintf("its marker is %+v", c.marker(checkpoint)), func() bool {
		marker, err := w.Marker(c.t.Context())
		must(c.t, err)
		return marker == c.marker(checkpoint)
	})
	must(c.t, w.Close())
	same(c.t, "the destination", c.Texts(), texts)
}

func (c *commitCheck[T]) storesMarker() {
	c.has(0)
	w := c.takeOver()
	must(c.t, c.commit(w, 0, 1, "a", "b"))
	c.has(1, "a", "b")
	must(c.t, c.commit(w, 1, 5, "c")) // so reading the marker has not fenced it
	must(c.t, w.Close())
	w = c.takeOver()
	must(c.t, c.commit(w, 5, 6, "d"))
	must(c.t, w.Close())
	c.has(6, "a", "b", "c", "d")
}

func (c *commitCheck[T]) isConditional() {
	w := c.takeOver()
	must(c.t, c.commit(w, 0, 1, "a"))
	must(c.t, c.commit(w, 1, 2, "b"))
	for _, after := range []uint64{0, 1, 3} {
		if c.commit(w, after, 4, "wrong") == nil {
			c.t.Fatalf("it took a commit that was to follow %+v, though its marker was %+v", c.marker(after), c.marker(2))
		}
		must(c.t, w.Fence(c.t.Context()))
	}
	must(c.t, c.commit(w, 2, 3, "c"))
	must(c.t, w.Close())
	c.has(3, "a", "b", "c")
}

// fences allows any way: the second writer shuts the first out, or is refused, or the first to commit wins.
func (c *commitCheck[T]) fences() {
	winner := c.takeOver()
	must(c.t, c.commit(winner, 0, 1, "a"))
	loser := c.open()
	took := loser.Fence(c.t.Context()) == nil
	if err := c.commit(winner, 1, 2, "b"); err != nil && took {
		winner, loser = loser, winner
		must(c.t, c.commit(winner, 1, 2, "b"))
	} else if must(c.t, err); took && c.commit(loser, 1, 3, "both") == nil {
		c.t.Fatal("two writers could each commit after one marker")
	}
	must(c.t, errors.Join(winner.Close(), loser.Close()))
	c.has(2, "a", "b")
}

// forgetful loses every other reply.
type forgetful[T any] struct {
	flow.Committer[T]
	commits *atomic.Int64
}

func (f forgetful[T]) Commit(ctx context.Context, c flow.Commit[T]) error {
	if err := f.Committer.Commit(ctx, c); err != nil || f.commits.Add(1)%2 == 0 {
		return err
	}
	return errors.New("the reply was lost")
}

func (c *commitCheck[T]) survivesLostReplies() {
	var texts []string
	var commits atomic.Int64
	log, dir := fake.NewLog[string]().Append("only"), c.t.TempDir()
	for round := range 4 {
		job, stop := c.start(log, dir, func(site flow.Site) flow.Committer[T] { return forgetful[T]{c.Open(site), &commits} })
		for i := range 3 {
			texts = append(texts, fmt.Sprint(round, "-", i))
			before := commits.Load()
			log.Append("only", texts[len(texts)-1])
			eventually(c.t, "a value is committed", func() bool { return commits.Load() > before || job.Report().Ended })
		}
		if round < 3 {
			job.Cancel()
		} else {
			log.End()
			must(c.t, job.Wait(c.t.Context()))
		}
		stop()
	}
	same(c.t, "the destination", c.Texts(), texts)
}

func (c *commitCheck[T]) worksPlain() {
	for _, text := range []string{"a", "b"} {
		job, stop := c.start(fake.NewLog[string]().Append("only", text+"1", text+"2").End(), "", c.Open)
		must(c.t, job.Wait(c.t.Context()))
		stop()
	}
	same(c.t, "the destination", c.Texts(), []string{"a1", "a2", "b1", "b2"})
}

func (c *commitCheck[T]) start(log *fake.Log[string], dir string, open func(flow.Site) flow.Committer[T]) (_ *runtime.Job, stop func()) {
	f := newFlow(dir != "")
	values := flow.Map(flow.FromLog(f, "in", log.Open), "value", func(_ context.Context, text string) (T, error) { return c.Value(text), nil })
	flow.CommitTo(values, "out", open)
	return deploy(c.t, f, dir)
}
