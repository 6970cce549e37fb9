package engine

import "slices"

// weights bounds an inbox in bytes. Its methods take nil, which bounds nothing.
type weights struct {
	limit, total int64
	sizes        []int64 // of each message
}

// fitting returns how many of a lane's next n messages there is room for. One that is too large for any inbox goes alone.
func (w *weights) fitting(l *lane, n int) int {
	if w == nil {
		return n
	}
	total := w.total
	for i, size := range l.sizes[l.sent : l.sent+n] {
		if total += size; total > w.limit && len(w.sizes)+i > 0 {
			return i
		}
	}
	return n
}

func (w *weights) add(l *lane, n int) {
	if w == nil {
		return
	}
	for _, size := range l.sizes[l.sent : l.sent+n] {
		w.sizes, w.total = append(w.sizes, size), w.total+size
	}
}

// addWeightless is for a message that has been restored.
func (w *weights) addWeightless() {
	if w != nil {
		w.sizes = append(w.sizes, 0)
	}
}

func (w *weights) remove(position, n int) {
	if w == nil {
		return
	}
	for _, size := range w.sizes[position : position+n] {
		w.total -= size
	}
	if position == 0 {
		w.sizes = w.sizes[n:]
	} else {
		w.sizes = slices.Delete(w.sizes, position, position+n)
	}
}

// excess returns how many of the oldest messages, or of the newest, must go for the rest to fit.
func (w *weights) excess(oldest bool) (n int) {
	if w == nil {
		return 0
	}
	for total := w.total; total > w.limit && n < len(w.sizes)-1; n++ {
		if oldest {
			total -= w.sizes[n]
		} else {
			total -= w.sizes[len(w.sizes)-1-n]
		}
	}
	return n
}

// maxSize keeps sums of sizes from overflowing.
const maxSize = 1 << 38

// isHeavy reports whether the lane holds as many bytes as its inbox may, and so counts as full.
func (l *lane) isHeavy() bool {
	limit := l.to[0].MaxBytes
	return limit > 0 && l.weight >= limit && (l.outbox.train == nil || !l.outbox.train.overflows)
}

// weigh is called before a value is put in a lane to an inbox that is bounded in bytes.
func (l *laneOf[T]) weigh(size int) {
	if l.space() == 0 || l.isHeavy() {
		l.outbox.makeRoom(&l.lane)
	}
	l.sizes[l.written] = min(max(int64(size), 0), maxSize)
	l.weight += l.sizes[l.written]
}
