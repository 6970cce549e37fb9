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
	// RemoveMarker, which may be nil, removes the marker and leaves the values, as expiry or an operator would.
	RemoveMarker func()
}

// TestCommitter checks a committer. Each check calls empty for a new destination, and one calls it twice.
func TestCommitter[T any](t *testing.T, empty func(*testing.T) Destination[T]) {
	t.Helper()
	runAll(t, []namedCheck[*commitCheck[T]]{
		{"stores a marker with the values", (*commitCheck[T]).storesMarker},
		{"commits only after the marker before", (*commitCheck[T]).isConditional},
		{"lets only one writer commit", (*commitCheck[T]).fences},
		{"repeats nothing when replies are lost", (*commitCheck[T]).survivesLostReplies},
		{"works in a flow with no storage", (*commitCheck[T]).worksPlain},
		{"does not take an empty destination for its own", (*commitCheck[T]).knowsAnotherDestination},
		{"repeats nothing when its marker has gone", (*commitCheck[T]).survivesMissingMarker},
	}, func(c *check) *commitCheck[T] {
		return &commitCheck[T]{check: c, Destination: empty(c.t), empty: empty, lineage: uuid.NewString()}
	})
}

type commitCheck[T any] struct {
	*check
	Destination[T]
	empty   func(*testing.T) Destination[T]
	lineage string
}

func (c *commitCheck[T]) recorded(site flow.Site) recordedCommitter[T] {
	return recordedCommitter[T]{c.Open(site), c.calls}
}

func (c *commitCheck[T]) open() (w flow.Committer[T]) {
	c.must(c.within("Open returns", func(context.Context) error {
		w = c.recorded(flow.Site{Flow: flowName, Stage: "out", Durable: true})
		return nil
	}))
	return w
}

func (c *commitCheck[T]) fence(w flow.Committer[T]) error { return c.within("it fences", w.Fence) }

func (c *commitCheck[T]) close(w flow.Committer[T]) {
	c.t.Helper()
	c.must(c.within("it closes", func(context.Context) error { return w.Close() }))
}

func (c *commitCheck[T]) takeOver() flow.Committer[T] {
	w := c.open()
	c.must(c.fence(w))
	return w
}

// marker returns that of the nth commit. Its numbers use all their bits, and 2 and 3 are parts of one checkpoint.
func (c *commitCheck[T]) marker(n uint64) flow.Marker {
	if n == 0 {
		return flow.Marker{}
	}
	return flow.Marker{Lineage: c.lineage, Checkpoint: 1<<62 + n/2, Checksum: math.MaxUint32 - uint32(n)}
}

func (c *commitCheck[T]) commit(w flow.Committer[T], after, next uint64, texts ...string) error {
	commit := flow.Commit[T]{At: time.Now(), After: c.marker(after), Marker: c.marker(next)}
	for _, text := range texts {
		v := c.Value(text)
		c.must(c.within("it prepares a value", func(ctx context.Context) (err error) {
			v, err = w.Prepare(ctx, v)
			return err
		}))
		commit.Values = append(commit.Values, v)
	}
	return c.within("it commits", func(ctx context.Context) error { return w.Commit(ctx, commit) })
}

// has checks the destination through a committer that has not fenced, and so may lag.
func (c *commitCheck[T]) has(n uint64, texts ...string) {
	c.t.Helper()
	w := c.open()
	c.eventually(fmt.Sprintf("its marker is %+v", c.marker(n)), func() bool {
		var marker flow.Marker
		c.must(c.within("it reads its marker", func(ctx context.Context) (err error) {
			marker, err = w.Marker(ctx)
			return err
		}))
		return marker == c.marker(n)
	})
	c.close(w)
	c.same("the destination", c.Texts(), texts)
}

func (c *commitCheck[T]) storesMarker() {
	c.has(0)
	w := c.takeOver()
	c.must(c.commit(w, 0, 1, "a", "b"))
	c.has(1, "a", "b")
	c.must(c.commit(w, 1, 5, "c")) // so reading the marker has not fenced it
	c.close(w)
	w = c.takeOver()
	c.must(c.commit(w, 5, 6, "d"))
	c.close(w)
	c.has(6, "a", "b", "c", "d")
}

func (c *commitCheck[T]) isConditional() {
	w := c.takeOver()
	c.must(c.commit(w, 0, 1, "a"))
	c.must(c.commit(w, 1, 2, "b"))
	for _, after := range []uint64{0, 1, 3} {
		if c.commit(w, after, 4, "wrong") == nil {
			c.t.Fatalf("it took a commit that was to follow %+v, though its marker was %+v", c.marker(after), c.marker(2))
		}
		c.must(c.fence(w))
	}
	c.must(c.commit(w, 2, 3, "c"))
	c.close(w)
	c.has(3, "a", "b", "c")
}

// fences allows any way: the second writer shuts the first out, or is refused, or the first to commit wins.
func (c *commitCheck[T]) fences() {
	winner := c.takeOver()
	c.must(c.commit(winner, 0, 1, "a"))
	loser := c.open()
	took := c.fence(loser) == nil
	err := c.commit(winner, 1, 2, "b")
	switch {
	case err != nil && took:
		c.must(c.commit(loser, 1, 2, "b"))
	case err != nil:
		c.t.Fatal(err)
	case took && c.commit(loser, 1, 3, "both") == nil:
		c.t.Fatal("two writers could each commit after one marker")
	}
	c.close(winner)
	c.close(loser)
	c.has(2, "a", "b")
}

// forgetful loses every other reply.
type forgetful[T any] struct {
	recordedCommitter[T]
	commits *atomic.Int64
}

func (f forgetful[T]) Commit(ctx context.Context, c flow.Commit[T]) error {
	if err := f.recordedCommitter.Commit(ctx, c); err != nil || f.commits.Add(1)%2 == 0 {
		return err
	}
	return errors.New("the reply was lost")
}

func (c *commitCheck[T]) survivesLostReplies() {
	var texts []string
	var commits atomic.Int64
	log, dir := fake.NewLog[string]().Append("only"), c.t.TempDir()
	for round := range 4 {
		job, err := c.start(log, dir, func(site flow.Site) flow.Committer[T] { return forgetful[T]{c.recorded(site), &commits} })
		c.must(err)
		for i := range 3 {
			texts = append(texts, fmt.Sprint(round, "-", i))
			before := commits.Load()
			log.Append("only", texts[len(texts)-1])
			c.eventually("a value is committed", func() bool { return commits.Load() > before || job.Report().Ended })
		}
		if round < 3 {
			job.Cancel()
			job.stop()
		} else {
			log.End()
			c.must(job.finish())
		}
	}
	c.same("the destination", c.Texts(), texts)
}

func (c *commitCheck[T]) worksPlain() {
	for _, text := range []string{"a", "b"} {
		c.must(c.run("", []string{text + "1", text + "2"}))
	}
	c.same("the destination", c.Texts(), []string{"a1", "a2", "b1", "b2"})
}

func (c *commitCheck[T]) knowsAnotherDestination() {
	dir := c.t.TempDir()
	c.must(c.run(dir, []string{"a"}))
	c.Destination = c.empty(c.t)
	if err := c.run(dir, []string{"a", "b"}); !errors.Is(err, flow.ErrRefused) {
		c.t.Fatalf("a state that has committed elsewhere should be refused, and the job's error is: %v", err)
	}
	c.same("the destination", c.Texts(), nil)
	c.must(c.run(dir, []string{"a", "b"}, flow.NewDestination("second")))
	c.same("the destination", c.Texts(), []string{"b"})
}

// survivesMissingMarker allows the job to be refused, or the marker to be recovered.
func (c *commitCheck[T]) survivesMissingMarker() {
	if c.RemoveMarker == nil {
		c.t.Skip("its Destination has no RemoveMarker")
	}
	dir := c.t.TempDir()
	c.must(c.run(dir, []string{"a"}))
	c.RemoveMarker()
	err := c.run(dir, []string{"a", "b"})
	if errors.Is(err, flow.ErrRefused) {
		c.same("the destination", c.Texts(), []string{"a"})
		err = c.run(dir, []string{"a", "b"}, flow.NewDestination("without a marker"))
	}
	c.must(err)
	c.must(c.run(dir, []string{"a", "b", "c"}))
	c.same("the destination", c.Texts(), []string{"a", "b", "c"})
}

// run commits those of some texts that the state in dir has not, and returns the job's error.
func (c *commitCheck[T]) run(dir string, texts []string, opts ...flow.Option) error {
	c.t.Helper()
	open := func(site flow.Site) flow.Committer[T] { return c.recorded(site) }
	job, err := c.start(fake.NewLog[string]().Append("only", texts...).End(), dir, open, opts...)
	if err != nil {
		return err
	}
	return job.finish()
}

func (c *commitCheck[T]) start(log *fake.Log[string], dir string, open func(flow.Site) flow.Committer[T], opts ...flow.Option) (deployment, error) {
	f := newFlow(dir != "")
	values := flow.Map(flow.FromLog(f, "in", log.Open), "value", func(_ context.Context, text string) (T, error) { return c.Value(text), nil })
	flow.CommitTo(values, "out", open, opts...)
	return c.deploy(f, dir)
}
