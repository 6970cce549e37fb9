package kafka

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

// queuedBytes is about the most that all the feeds of a source hold, though each may hold one fetch.
const queuedBytes = 64 << 20

// feed is the records of one partition that have been fetched and not yet emitted, and what is known of its end.
type feed struct {
	source    *source
	topic     string
	partition int32
	from      start
	changed   chan struct{} // it has more records, or a later end
	revoked   context.Context
	revoke    context.CancelFunc

	next atomic.Int64 // the offset after all that has been emitted
	end  atomic.Int64 // the later of listedEnd and fetchedEnd

	// Under the source's lock.
	fetches              []fetch
	bytes                int
	paused, taken, ended bool
	offsets              progress

	// mu puts the reports of the lag in order.
	mu                    sync.Mutex
	reportTo              *flow.Partition[Record, Position] // nil unless it is being read
	listedEnd, fetchedEnd int64
	asked                 time.Time // for listedEnd; zero while the leader does not answer
}

// fetch is some records or, if it has none, a move to the offset seek.
type fetch struct {
	records []*kgo.Record
	bytes   int
	seek    int64
}

func newFeed(s *source, topic string, partition int32, from start) *feed {
	f := &feed{
		source: s, topic: topic, partition: partition, from: from, changed: make(chan struct{}, 1),
		offsets: newProgress(from.Offset), listedEnd: from.end, asked: from.asked,
	}
	f.revoked, f.revoke = context.WithCancel(context.Background())
	f.next.Store(from.Offset)
	f.end.Store(from.end)
	return f
}

// put pauses a partition that has enough, so that one which is held back does not hold up the others.
// It, putSeek, pause and resume are called with the source's lock.
func (f *feed) put(records []*kgo.Record, end int64) {
	const overhead = 200
	next := fetch{records: records, bytes: overhead * len(records)}
	for _, r := range records {
		next.bytes += len(r.Key) + len(r.Value)
	}
	f.update(func() { f.fetchedEnd = max(end, records[len(records)-1].Offset+1) })
	f.fetches = append(f.fetches, next)
	f.bytes += next.bytes
	if f.bytes >= f.share() && !f.paused {
		f.pause()
	}
	wake.Nudge(f.changed)
}

// putSeek follows a loss that is allowed, after which the client goes on from another offset.
func (f *feed) putSeek(offset int64) {
	f.update(func() { f.fetchedEnd, f.asked = offset, time.Time{} })
	f.fetches = append(f.fetches, fetch{seek: offset})
	f.offsets.floor = min(f.offsets.floor, offset)
	wake.Nudge(f.changed)
}

func (f *feed) pause() {
	f.paused = true
	f.source.client.PauseFetchPartitions(f.only())
}

func (f *feed) resume() {
	f.paused = false
	f.source.client.ResumeFetchPartitions(f.only())
}

func (f *feed) share() int               { return queuedBytes / max(len(f.source.feeds), 4) }
func (f *feed) only() map[string][]int32 { return map[string][]int32{f.topic: {f.partition}} }

// take returns the oldest fetch, if there is one.
func (f *feed) take() (fetch, bool) {
	f.source.mu.Lock()
	defer f.source.mu.Unlock()
	if len(f.fetches) == 0 {
		return fetch{}, false
	}
	first := f.fetches[0]
	f.fetches[0] = fetch{}
	f.fetches = f.fetches[1:]
	f.bytes -= first.bytes
	if f.paused && f.bytes <= f.share()/2 {
		f.resume()
	}
	return first, true
}

func (f *feed) isEmpty() bool {
	f.source.mu.Lock()
	defer f.source.mu.Unlock()
	return len(f.fetches) == 0
}

// finish stops the fetching of a partition that has been read to its end.
func (f *feed) finish() {
	f.source.mu.Lock()
	defer f.source.mu.Unlock()
	f.ended, f.fetches = true, nil
	f.pause()
}

// setEnd takes the leader's word for where the partition ended at the time asked.
func (f *feed) setEnd(end int64, asked time.Time) {
	f.update(func() { f.listedEnd, f.asked = end, asked })
	if f.lag() > 0 {
		wake.Nudge(f.changed)
	}
}

// loseEnd is for when the leader does not say.
func (f *feed) loseEnd() { f.update(func() { f.asked = time.Time{} }) }

// lag counts offsets. The end is the high watermark, so the records of an open transaction count, and those committed behind them.
func (f *feed) lag() int64 {
	if f.source.StopAtEnd {
		return f.from.end - f.next.Load()
	}
	return f.end.Load() - f.next.Load()
}

// update makes a change, if it is given one, and tells the runtime the state of the partition.
func (f *feed) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if change != nil {
		change()
	}
	f.end.Store(max(f.listedEnd, f.fetchedEnd))
	switch lag := f.lag(); {
	case f.reportTo == nil:
	case f.asked.IsZero():
		f.reportTo.LagUnknown()
	case lag > 0:
		f.reportTo.SetLag(lag)
	default:
		f.reportTo.Confirm(f.asked)
	}
}
