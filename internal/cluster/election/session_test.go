package election_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/cluster/election"
	"github.com/actord/actord/internal/cluster/membership"
	"github.com/actord/actord/internal/fake"
)

// node is a session with one candidate.
type node struct {
	*election.Session
	*election.Candidate
}

// stand returns once all have heard of the node.
func stand(t *testing.T, etcd *fake.Etcd, name, version string) node {
	t.Helper()
	session, err := election.Start(t.Context(), etcd.Dial(new(fake.Line))(), election.Config{
		Self: membership.Member{Name: name, Incarnation: uuid.New()}, FailAfter: 2 * time.Second, Logger: slog.New(slog.DiscardHandler), OnChange: func() {},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(session.Close)
	defer time.Sleep(time.Second)
	return node{session, session.Stand("job", version)}
}

// mustOwn checks that the first node has the only term, and has it run the flow.
func mustOwn(t *testing.T, owner node, others ...node) {
	t.Helper()
	time.Sleep(5 * time.Second)
	standing := owner.Standing()
	if standing.Term == nil {
		t.Fatalf("the owner is %q", standing.Owner)
	}
	for _, other := range others {
		if theirs := other.Standing(); theirs.Term != nil || theirs.Owner != standing.Owner {
			t.Fatalf("%s is the owner, and another has %+v", standing.Owner, theirs)
		}
	}
	standing.Term.Begin()
	time.Sleep(time.Second)
}

func TestTheVersionThatLastRanAFlowGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := fake.NewEtcd()
		a, b, c := stand(t, etcd, "a", "old"), stand(t, etcd, "b", "new"), stand(t, etcd, "c", "old")
		mustOwn(t, a, b, c)
		a.Withdraw()
		mustOwn(t, c, b)
		c.Withdraw()
		mustOwn(t, b)
		d, e := stand(t, etcd, "d", "old"), stand(t, etcd, "e", "new")
		b.Withdraw()
		mustOwn(t, e, d)
		e.Withdraw()
		mustOwn(t, d) // so that an upgrade can be rolled back
	})
}

func TestAVersionThatNeverRanIsNotPreferred(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := fake.NewEtcd()
		a := stand(t, etcd, "a", "good")
		mustOwn(t, a)
		a.Withdraw()
		b, c, d := stand(t, etcd, "b", "bad"), stand(t, etcd, "c", "bad"), stand(t, etcd, "d", "good")
		b.Withdraw()
		mustOwn(t, d, c)
	})
}

func TestElectionsGoOnAfterEtcdIsRestoredFromASnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := fake.NewEtcd()
		a, b := stand(t, etcd, "a", "v"), stand(t, etcd, "b", "v")
		mustOwn(t, a, b)
		restore := etcd.Snapshot()
		a.Standing().Term.Depose() // the snapshot has a key that a has given up, and lacks the one that it has now
		c := stand(t, etcd, "c", "v")
		mustOwn(t, b, a, c)
		restore()
		mustOwn(t, b, a, c)
		if got := len(b.Members()); got != 2 {
			t.Errorf("b knows of %d others", got)
		}
		b.Withdraw()
		time.Sleep(5 * time.Second)
		next, last := a, c
		if c.Standing().Term != nil { // both have had to write their keys again, in no set order
			next, last = c, a
		}
		mustOwn(t, next, last)
		if err := next.Standing().Term.End(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		if !last.Standing().Ended {
			t.Error("the last candidate has not heard that the flow has ended")
		}
	})
}

func TestAnEtcdThatIsNearlyFullIsATrouble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := fake.NewEtcd()
		a := stand(t, etcd, "a", "v")
		for _, percent := range []int64{79, 85, 10} {
			etcd.SetUsage(election.Usage{Size: percent * 1e6, Quota: 100e6})
			time.Sleep(time.Minute)
			if got := fmt.Sprint(a.Troubles()); strings.Contains(got, "85% of its quota of 100.0 MB") != (percent == 85) || (got == "[]") == (percent == 85) {
				t.Errorf("at %d%% the troubles are %s", percent, got)
			}
		}
	})
}
