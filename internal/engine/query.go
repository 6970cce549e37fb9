package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
)

// Question asks for one key's state. Like an Answer, it is plain data.
type Question struct {
	Flow, Stage        string
	KeyType, StateType string
	Hash               uint64
	Key                []byte
}

// Answer is what one node knows of a Question.
type Answer struct {
	Runs    bool // it has a part of the job
	Settled bool // the rest is the answer, and no other node need be asked
	Found   bool
	State   []byte
	Err     string
}

// Answer waits only for the call that the key's replica is in, if any. Besides the jobs that are running,
// it looks in those that are given: parts that have finished, of jobs that go on elsewhere.
func (e *Engine) Answer(ctx context.Context, q Question, finished ...*Job) Answer {
	kept, a := e.keeperOf(q, finished)
	if kept == nil {
		return a
	}
	if r := kept.Reader; r.Key.String() != q.KeyType || r.Value.String() != q.StateType {
		a.Err = fmt.Sprintf("it keeps a %v for each %v, and was asked for a %s for a %s", r.Value, r.Key, q.StateType, q.KeyType)
		return a
	}
	if kept.Guard.TryLock() {
		return read(kept, q.Key)
	}
	answered := make(chan Answer, 1)
	go func() { // not among the engine's, since a function may never return
		kept.Lock()
		answered <- read(kept, q.Key)
	}()
	select {
	case a = <-answered:
		return a
	case <-ctx.Done():
		return Answer{Runs: true}
	}
}

// read is called with the state's guard held, and releases it.
func read(kept *state.Kept, key []byte) Answer {
	defer kept.Unlock()
	a := Answer{Runs: true, Settled: true}
	err := func() (err error) {
		defer message.Recover(&err)
		a.State, a.Found, err = kept.Reader.Read(key)
		return err
	}()
	if err != nil {
		a.Err = err.Error()
	}
	return a
}

// keeperOf returns the state of the replica that has a key, if that is here.
func (e *Engine) keeperOf(q Question, finished []*Job) (_ *state.Kept, a Answer) {
	e.lock()
	defer e.mu.Unlock()
	for _, j := range slices.Concat(e.jobs, finished) {
		if j.Graph.Name != q.Flow || j.cancelled {
			continue
		}
		if !slices.ContainsFunc(cmp.Or(j.Graph.Whole, j.Graph).Stages, func(s *graph.Stage) bool { return s.Queryable && s.Name == q.Stage }) {
			return nil, Answer{Runs: true, Settled: true, Err: "the flow has no stage of that name with flow.Queryable()"}
		}
		a.Runs = true
		for _, s := range j.Stages {
			if s.Name != q.Stage {
				continue
			}
			shard, replica := s.Groups.Place(q.Hash)
			if shard != s.Shard {
				continue
			}
			// One that has closed before the end of its input is handing its state to another node.
			if p := s.pools[replica]; !p.closed || p.passed.Phase == message.Ended {
				return p.handler.state(), Answer{Runs: true, Settled: true}
			}
		}
	}
	return nil, a
}
