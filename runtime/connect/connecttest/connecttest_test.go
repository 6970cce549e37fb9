package connecttest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime/connect/connecttest"
	"github.com/actord/actord/runtime/flow"
)

func TestALogInMemoryConforms(t *testing.T) {
	connecttest.TestLog(t, func(*testing.T) connecttest.Source[string, int] {
		log := fake.NewLog[string]()
		return connecttest.Source[string, int]{
			Open:   log.Open,
			Append: func(partition int, texts []string) { log.Append(fmt.Sprint(partition), texts...) },
			Text:   strings.Clone,
		}
	})
}

func TestADestinationInMemoryConforms(t *testing.T) {
	connecttest.TestCommitter(t, func(*testing.T) connecttest.Destination[string] {
		d := new(fake.Destination[string])
		return connecttest.Destination[string]{Open: d.Open, Value: strings.Clone, Texts: d.Values}
	})
}

// forgetsPositions starts each partition afresh.
type forgetsPositions struct{ flow.Log[string, int] }

func (l forgetsPositions) Partitions(ctx context.Context, positions map[string]int) (flow.Listing, error) {
	listing, err := l.Log.Partitions(ctx, positions)
	listing.Gone = listing.Partitions
	return listing, err
}

// unconditional commits after whatever marker there is.
type unconditional struct{ flow.Committer[string] }

func (u unconditional) Commit(ctx context.Context, c flow.Commit[string]) error {
	c.After, _ = u.Marker(ctx)
	return u.Committer.Commit(ctx, c)
}

// group is a log whose server keeps positions, as a consumer group's does.
type group struct {
	values *fake.Log[string]
	// fault is "forgets" its positions, "refuses" them, or "overrules" a checkpoint with them.
	fault string

	mu        sync.Mutex
	positions map[string]int
}

type member struct {
	flow.Log[string, int]
	*group
}

func groupWith(fault string) func(*testing.T) connecttest.Source[string, int] {
	return func(*testing.T) connecttest.Source[string, int] {
		g := &group{values: fake.NewLog[string](), fault: fault, positions: map[string]int{}}
		source := sourceOf(g.values, func(log flow.Log[string, int]) flow.Log[string, int] { return member{log, g} })
		source.Resumes = true
		return source
	}
}

func (m member) Read(ctx context.Context, p *flow.Partition[string, int]) error {
	m.mu.Lock()
	committed := m.positions[p.Name()]
	m.mu.Unlock()
	if at, known := p.Position(); !known || m.fault == "overrules" {
		p.Skip(max(at, committed))
	}
	return m.Log.Read(ctx, p)
}

func (m member) CommitPositions(_ context.Context, positions map[string]int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch m.fault {
	case "refuses":
		return errors.New("no coordinator")
	case "forgets":
	default:
		maps.Copy(m.positions, positions)
	}
	return nil
}

func TestALogThatResumesConforms(t *testing.T) { connecttest.TestLog(t, groupWith("")) }

func sourceOf(log *fake.Log[string], wrap func(flow.Log[string, int]) flow.Log[string, int]) connecttest.Source[string, int] {
	return connecttest.Source[string, int]{
		Open:   func(site flow.Site) flow.Log[string, int] { return wrap(log.Open(site)) },
		Append: func(partition int, texts []string) { log.Append(fmt.Sprint(partition), texts...) },
		Text:   strings.Clone,
	}
}

// stuckLog and stuckCommitter ignore their contexts.
type stuckLog struct{ flow.Log[string, int] }

func (stuckLog) Partitions(context.Context, map[string]int) (flow.Listing, error) { select {} }

type stuckCommitter struct{ flow.Committer[string] }

func (stuckCommitter) Fence(context.Context) error { select {} }

type failing struct{ flow.Committer[string] }

func (failing) Commit(context.Context, flow.Commit[string]) error { return errors.New("file exists") }

// guessing takes any destination with no marker for its own.
type guessing struct{ flow.Committer[string] }

func (g guessing) RecoverMarker(ctx context.Context, known flow.Marker, _ []flow.Marker) (flow.Marker, error) {
	return known, g.Commit(ctx, flow.Commit[string]{Marker: known})
}

func testLog(wrap func(flow.Log[string, int]) flow.Log[string, int]) func(*testing.T) {
	return func(t *testing.T) {
		connecttest.TestLog(t, func(*testing.T) connecttest.Source[string, int] { return sourceOf(fake.NewLog[string]().End(), wrap) })
	}
}

func testGroup(fault string) func(*testing.T) {
	return func(t *testing.T) { connecttest.TestLog(t, groupWith(fault)) }
}

func testCommitter(wrap func(flow.Committer[string]) flow.Committer[string]) func(*testing.T) {
	return func(t *testing.T) {
		connecttest.TestCommitter(t, func(*testing.T) connecttest.Destination[string] {
			d := new(fake.Destination[string])
			open := func(site flow.Site) flow.Committer[string] { return wrap(d.Open(site)) }
			return connecttest.Destination[string]{Open: open, Value: strings.Clone, Texts: d.Values}
		})
	}
}

// TestFaultyConnectorsFail runs itself for each, since a test that fails cannot be caught.
func TestFaultyConnectorsFail(t *testing.T) {
	type (
		log       = flow.Log[string, int]
		committer = flow.Committer[string]
	)
	for name, faulty := range map[string]struct {
		test        func(*testing.T)
		check, want string
		isImpatient bool // it is meant to time out
	}{
		"forgetting":    {testLog(func(l log) log { return forgetsPositions{l} }), "goes_on_after", "should have 100", false},
		"stuck_log":     {testLog(func(l log) log { return stuckLog{l} }), "", "Partitions has not returned", true},
		"not_resuming":  {testGroup("forgets"), "resumes", "should have", false},
		"refusing":      {testGroup("refuses"), "reads_each", "CommitPositions: no coordinator", false},
		"overruling":    {testGroup("overrules"), "puts_a", "every value is read", true},
		"unconditional": {testCommitter(func(c committer) committer { return unconditional{c} }), "only_after", "it took a commit that was to follow", false},
		"failing":       {testCommitter(func(c committer) committer { return failing{c} }), "no_storage", "last error was from Commit: file exists", true},
		"stuck_sink":    {testCommitter(func(c committer) committer { return stuckCommitter{c} }), "", "Fence has not returned", true},
		"guessing":      {testCommitter(func(c committer) committer { return guessing{c} }), "empty_destination", "should be refused", false},
	} {
		t.Run(name, func(t *testing.T) {
			if os.Getenv("CONNECTTEST_FAULTY") != "" {
				if faulty.isImpatient {
					connecttest.SetPatience(5 * time.Second)
				}
				faulty.test(t)
				return
			}
			t.Parallel()
			self := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=3m", "-test.run=^TestFaultyConnectorsFail$/^"+name+"$/"+faulty.check)
			self.Env = append(os.Environ(), "CONNECTTEST_FAULTY=1")
			out, err := self.CombinedOutput()
			if err == nil || !strings.Contains(string(out), faulty.want) || strings.Count(string(out), "still not so") > 1 {
				t.Errorf("it should fail with %q, and time out at most once:\n%s", faulty.want, out)
			}
		})
	}
}
