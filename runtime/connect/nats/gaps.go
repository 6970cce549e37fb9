package nats

import (
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// This file asks the server what a reader needs to tell a loss from messages of other subjects.

// maxDeletions is the most deleted messages that a reader has the server list.
const maxDeletions = 1_000_000

// readsAll reports whether every message of the stream has the reader's subject, so that any gap is a loss.
func (r *reader) readsAll() bool {
	isOther := func(subject string) bool { return !covers(r.Subject, subject) }
	return !slices.ContainsFunc(r.config.Subjects, isOther) && len(r.config.Sources) == 0 && r.config.SubjectTransform == nil
}

// checkIdentity makes sure that the position is one of this stream's.
func (r *reader) checkIdentity(ctx context.Context, state jetstream.StreamState) error {
	if r.at == (Position{}) {
		return nil
	}
	same, err := r.isSameStream(ctx, state)
	switch {
	case err != nil:
		return err
	case same:
		r.at.Created = r.created.UnixNano()
		return nil
	case r.isSettling():
		return fmt.Errorf("stream %q does not have all that has been read, up to sequence %d", r.config.Name, r.at.Passed)
	case !r.AllowLoss:
		return lost("its stream has been made again, or has lost messages that were read")
	}
	r.at, r.end = Position{}, min(r.end, state.LastSeq)
	return nil
}

func (r *reader) isSameStream(ctx context.Context, state jetstream.StreamState) (bool, error) {
	if r.at.Passed > state.LastSeq {
		return false, nil
	}
	if r.at.Last > 0 && r.at.Last >= state.FirstSeq {
		last, err := r.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return r.stream.GetMsg(ctx, r.at.Last) })
		if err != nil {
			return false, err
		}
		if last != nil {
			return last.Time.UnixNano() == r.at.LastTime, nil
		}
	}
	// A stream that is restored from a backup has a new time of creation, and messages from before it.
	predates := state.Msgs > 0 && state.FirstTime.Before(r.created)
	return r.at.Created == 0 || r.at.Created == r.created.UnixNano() || predates, nil
}

// firstPosition returns that of a reader that has never had one. It has found nothing up to
// the sequence passed, and has just received a batch, which may be empty.
func (r *reader) firstPosition(ctx context.Context, passed uint64, batch []delivery) (Position, error) {
	first := Position{Passed: passed, Created: r.created.UnixNano()}
	if r.AllowLoss {
		return first, nil
	}
	state, err := r.state(ctx)
	if err != nil {
		return first, err
	}
	if len(batch) > 0 {
		first.Backlog, first.Owed = batch[len(batch)-1].Sequence, uint64(len(batch))
	}
	if state.NumDeleted == 0 || state.LastSeq <= max(passed, first.Backlog) {
		return first, nil
	}
	count := state.Msgs
	if !r.readsAll() {
		// The end is asked for after the count, so that all the messages that were counted lie before it.
		if count, err = r.countMessages(ctx); err != nil {
			return first, err
		}
		if state, err = r.state(ctx); err != nil {
			return first, err
		}
	}
	first.Backlog, first.Owed = state.LastSeq, max(first.Owed, count)
	return first, nil
}

func (r *reader) countMessages(ctx context.Context) (count uint64, err error) {
	state, err := r.state(ctx, jetstream.WithSubjectFilter(r.Subject))
	for _, n := range state.Subjects {
		count += n
	}
	return count, err
}

// learnDeletions asks what has been deleted up to a sequence. The caller must already have the subject's
// messages up to there: one that the server passed over was deleted by then, and so is in the answer.
func (r *reader) learnDeletions(ctx context.Context, through uint64) error {
	state, err := r.state(ctx)
	if err != nil {
		return err
	}
	if state.LastSeq < through {
		return fmt.Errorf("the leader of stream %q has yet to reach sequence %d", r.config.Name, through)
	}
	// Nothing is ever undeleted, so the list stands for as long as its length is right.
	r.deleted.dropFront(state.FirstSeq)
	if r.readsAll() || state.NumDeleted == len(r.deleted.interior) {
		return nil
	}
	if state.NumDeleted > maxDeletions {
		return lost(fmt.Sprintf("stream %q has other subjects and %d deleted messages, and a loss can be ruled out only up to %d", r.config.Name, state.NumDeleted, maxDeletions))
	}
	if state, err = r.state(ctx, jetstream.WithDeletedDetails(true)); err != nil {
		return err
	}
	slices.Sort(state.Deleted)
	r.deleted = deletions{first: state.FirstSeq, interior: state.Deleted}
	return nil
}

// hasGap reports whether moving the position on through a sequence needs learnDeletions and checkGap.
func (r *reader) hasGap(through uint64) bool { return !r.AllowLoss && r.at.checkedFrom() <= through }

// checkGap fails unless all from the position through a sequence are messages of other subjects.
func (r *reader) checkGap(through uint64) error {
	if !r.hasGap(through) {
		return nil
	}
	from := r.at.checkedFrom()
	if err := r.deleted.check(from, through); err != nil || !r.readsAll() {
		return err
	}
	return lost(fmt.Sprintf("the messages from sequence %d to %d were deleted before they were read", from, through))
}
