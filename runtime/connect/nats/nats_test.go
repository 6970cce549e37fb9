package nats

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime/flow"
)

func TestSubjects(t *testing.T) {
	for _, c := range []struct {
		filter, other    string
		covers, overlaps bool
	}{
		{"a.b", "a.b", true, true},
		{"a.b", "a.c", false, false},
		{"a.*", "a.b", true, true},
		{"a.b", "a.*", false, true},
		{"a.*", "a.>", false, true},
		{"a.>", "a.*.c", true, true},
		{"a.>", "a", false, false},
		{"a", "a.b", false, false},
		{"*.b", "a.*", false, true},
	} {
		if covers(c.filter, c.other) != c.covers || overlaps(c.filter, c.other) != c.overlaps {
			t.Errorf("wrong for %+v", c)
		}
	}
	for _, bad := range []string{"", "a.", "a..b", "a b", "a\r\nPUB", "a.\x00", "a.*", "a.>"} {
		if isLiteral(bad) {
			t.Errorf("%q was taken for a message's subject", bad)
		}
	}
}

func TestOnlyDeletionsWithinAGapAreALoss(t *testing.T) {
	d := deletions{first: 10, interior: []uint64{15, 20}}
	for gap, isLoss := range map[[2]uint64]bool{{9, 9}: true, {9, 8}: false, {10, 14}: false, {10, 15}: true, {16, 19}: false, {20, 30}: true, {21, 30}: false} {
		if err := d.check(gap[0], gap[1]); errors.Is(err, flow.ErrRefused) != isLoss {
			t.Errorf("the gap %v gave %v", gap, err)
		}
	}
}

func TestABacklogWithGapsIsCounted(t *testing.T) {
	for want, sequences := range map[bool][]uint64{false: {3, 7, 9, 11}, true: {3, 9, 11}} {
		at := Position{Passed: 2, Backlog: 10, Owed: 3}
		for _, sequence := range sequences {
			if err := at.checkBacklog(); err != nil {
				t.Fatalf("before %d: %v", sequence, err)
			}
			at = at.after(Message{Sequence: sequence})
		}
		if err := at.checkBacklog(); (err != nil) != want {
			t.Errorf("after %v: %v", sequences, err)
		}
	}
}

func TestACommitGoesOnFromAStampOfTheRelease(t *testing.T) {
	stored, err := parseStamp("lineage 8:ff 5:a 2/3 1/2")
	if want := (flow.Marker{Lineage: "lineage", Checkpoint: 5, Checksum: 0xa}); err != nil || stored.committed() != want {
		t.Fatalf("it has committed %+v: %v", stored.committed(), err)
	}
	c := flow.Commit[Message]{After: stored.after, Marker: stored.marker, Values: []Message{
		{Subject: "s.a"}, {Subject: "s.b", Data: make([]byte, 2000)}, {Subject: "s.c"},
	}}
	for size, want := range map[int][]string{
		2000: {"2/3 2/2", "3/3 1/1"},
		9000: {"2/3 1/1", "3/3 1/1"}, // the limit has been raised, so the letter is not finished but replaced
	} {
		unsent, err := limits{Config: Config{Subject: "s.*", DeadLetters: "s.dead"}, size: size}.unsent(c, stored)
		var got []string
		for _, m := range unsent {
			got = append(got, strings.TrimPrefix(m.stamp.String(), "lineage 8:ff 5:a "))
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("with a limit of %d it sends %q: %v", size, got, err)
		}
	}
}

func TestOnlyAFullAnswerMeansStored(t *testing.T) {
	for a, stored := range map[answer]bool{
		{Sequence: 7, Count: 3}:                  true,
		{Sequence: 7, Count: 3, Duplicate: true}: false,
		{Sequence: 7}:                            false,
		{Count: 3}:                               false,
		{Error: &jetstream.APIError{Code: 400}}:  false,
	} {
		if err := a.check(3); (err == nil) != stored {
			t.Errorf("%+v gave %v", a, err)
		}
	}
}

func TestWhatAnIntentProves(t *testing.T) {
	marker := func(n uint64) flow.Marker { return flow.Marker{Lineage: "l", Checkpoint: n} }
	last := intent{After: marker(1), Marker: marker(2), Floor: 10}
	for name, c := range map[string]struct {
		known, want flow.Marker
		state       jetstream.StreamState
	}{
		"the last commit is known to be whole": {marker(2), marker(2), jetstream.StreamState{FirstSeq: 50, LastSeq: 60}},
		"nothing has been stored since":        {marker(1), marker(1), jetstream.StreamState{FirstSeq: 11, LastSeq: 10}},
		"all that was stored since is there":   {marker(1), marker(1), jetstream.StreamState{FirstSeq: 11, LastSeq: 20}},
		"it may have expired":                  {marker(1), flow.Marker{}, jetstream.StreamState{FirstSeq: 12, LastSeq: 20}},
		"it may have been purged":              {marker(1), flow.Marker{}, jetstream.StreamState{FirstSeq: 5, LastSeq: 20, NumDeleted: 1}},
	} {
		if got := last.proves(c.known, c.state); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
