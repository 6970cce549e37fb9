package connecttest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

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

// TestFaultyConnectorsFail runs itself, since a test that fails cannot be caught.
func TestFaultyConnectorsFail(t *testing.T) {
	if os.Getenv("CONNECTTEST_FAULTY") == "" {
		self := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		self.Env = append(os.Environ(), "CONNECTTEST_FAULTY=1")
		out, _ := self.CombinedOutput()
		for _, want := range []string{"--- FAIL: TestFaultyConnectorsFail/goes_on_after", "it took a commit that was to follow"} {
			if !strings.Contains(string(out), want) {
				t.Errorf("no %q in:\n%s", want, out)
			}
		}
		return
	}
	connecttest.TestLog(t, func(*testing.T) connecttest.Source[string, int] {
		log := fake.NewLog[string]().End()
		return connecttest.Source[string, int]{
			Open:   func(site flow.Site) flow.Log[string, int] { return forgetsPositions{log.Open(site)} },
			Append: func(partition int, texts []string) { log.Append(fmt.Sprint(partition), texts...) },
			Text:   strings.Clone,
		}
	})
	connecttest.TestCommitter(t, func(*testing.T) connecttest.Destination[string] {
		d := new(fake.Destination[string])
		open := func(site flow.Site) flow.Committer[string] { return unconditional{d.Open(site)} }
		return connecttest.Destination[string]{Open: open, Value: strings.Clone, Texts: d.Values}
	})
}
