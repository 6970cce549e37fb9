package kafka

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/actord/actord/runtime/connect/internal/remote"
)

// setAside makes a dead letter of a record, in several parts if it is too large for one.
func (t *transfer) setAside(ctx context.Context, r Record, cause error) error {
	if t.DeadLetters == "" {
		return remote.Refuse(fmt.Errorf("a record for topic %.250q, with the key %.40q: %w; to set such records aside, give the kafka.Config DeadLetters", r.Topic, r.Key, cause))
	}
	rules, err := t.freshRules(ctx, t.DeadLetters)
	if err != nil {
		return err
	}
	if rules.missing {
		return remote.Refuse(fmt.Errorf("the topic for dead letters, %q, does not exist", t.DeadLetters))
	}
	notes := []Header{{remote.ErrorHeader, fmt.Appendf(nil, "%.150s", cause)}, {remote.ToHeader, fmt.Appendf(nil, "%.250s", r.Topic)}}
	letter := Record{Topic: t.DeadLetters, Key: r.Key, Headers: slices.Concat(r.Headers, notes)}
	if letter.size() > rules.maxBytes/2 {
		letter.Key, letter.Headers = nil, notes
	}
	const ofPart = 60 // its header, and a key
	for part, value := range remote.Parts(r.Value, max(rules.maxBytes-letter.size()-ofPart, 1)) {
		next := letter
		next.Value = value
		if part != "" {
			next.Headers = append(slices.Clip(next.Headers), Header{remote.PartHeader, []byte(part)})
		}
		if next.Key == nil && (part != "" || rules.compacted) { // so that the parts stay together
			next.Key = fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(r.Value))
		}
		t.letters = append(t.letters, next)
	}
	return nil
}
