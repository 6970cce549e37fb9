//go:build unix

package main

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// span is the time over which a level is taken.
	span = time.Minute

	// A level may rise by a tenth, and by this much more.
	heapSlack      = 1 << 20
	goroutineSlack = 10
)

type level struct{ heap, goroutines int64 }

// A trend compares a node's latest level with its first.
type trend struct {
	at     []time.Duration
	levels []level
}

func (t *trend) add(at time.Duration, l level) {
	t.at, t.levels = append(t.at, at), append(t.levels, l)
}

// ends returns the two levels, once their spans no longer overlap.
func (t *trend) ends() (first, latest level, ok bool) {
	if len(t.at) == 0 || t.at[len(t.at)-1] < t.at[0]+2*span {
		return first, latest, false
	}
	end, _ := slices.BinarySearch(t.at, t.at[0]+span)
	recent, _ := slices.BinarySearch(t.at, t.at[len(t.at)-1]-span)
	return lowerQuartile(t.levels[:end]), lowerQuartile(t.levels[recent:]), true
}

// lowerQuartile passes over the backlog that builds up while a node is away.
func lowerQuartile(levels []level) level {
	var heaps, goroutines []int64
	for _, l := range levels {
		heaps, goroutines = append(heaps, l.heap), append(goroutines, l.goroutines)
	}
	slices.Sort(heaps)
	slices.Sort(goroutines)
	return level{heaps[(len(levels)-1)/4], goroutines[(len(levels)-1)/4]}
}

func (t *trend) check(node string) (err error) {
	first, latest, _ := t.ends()
	if latest.heap > first.heap+first.heap/10+heapSlack {
		err = fmt.Errorf("node %s: the live heap grew from %s to %s", node, megabytes(first.heap), megabytes(latest.heap))
	}
	if latest.goroutines > first.goroutines+first.goroutines/10+goroutineSlack {
		err = errors.Join(err, fmt.Errorf("node %s: goroutines grew from %d to %d", node, first.goroutines, latest.goroutines))
	}
	return err
}

func (t *trend) String() string {
	first, latest, ok := t.ends()
	if !ok {
		return "the run was too short to judge its heap and goroutines"
	}
	return fmt.Sprintf("live heap %s, then %s; goroutines %d, then %d", megabytes(first.heap), megabytes(latest.heap), first.goroutines, latest.goroutines)
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }
