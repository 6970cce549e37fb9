package flow

import "time"

// This file is how a log says whether a partition is behind. It is until the log says otherwise.

// SetLag says how much is left to read, in the log's own unit. It must be called with 0 before waiting for more:
// until then others wait for this partition, it is not idle, and a table has not loaded. The 0 stands until the next
// call, so a log that can be cut off from its data uses [Partition.Confirm] instead. Any goroutine may call it.
func (p *Partition[T, P]) SetLag(lag int64) { p.tracked.SetLag(lag) }

// Confirm is SetLag(0) for a log on a server. It says that all has been emitted that the server had when it was asked.
// Silence counts only up to the last such time, so call it after each empty answer. Any goroutine may call it.
func (p *Partition[T, P]) Confirm(asked time.Time) { p.tracked.Confirm(asked) }

// LagUnknown says that the server is away or slow, so that the partition is behind again. Any goroutine may call it.
func (p *Partition[T, P]) LagUnknown() { p.tracked.LagUnknown() }

// Loaded says that all has been emitted that the partition had when the run began, though more may have come since.
// A table waits for that. Having no lag, and ending, imply it. Any goroutine may call it.
func (p *Partition[T, P]) Loaded() { p.tracked.Loaded() }

// Finish says, before Read returns, that the partition expects no more values in a later run either, as with a file that has
// been rotated. Its end then lets event time go on, even with [KeepOpen].
func (p *Partition[T, P]) Finish() { p.tracked.Finish() }
