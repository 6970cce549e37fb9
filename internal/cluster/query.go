package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/plan"
)

// A query is a question on its way to a node, or the answer on its way back.
type query struct {
	Number   uint64
	Question *engine.Question
	Answer   engine.Answer
}

// queries are those that this node has asked, under Node.state.
type queries struct {
	asked   uint64
	pending map[uint64]chan answerFrom
	homes   map[keyGroup]string // the node that last answered
}

type keyGroup struct {
	flow, stage string
	group       int
}

type answerFrom struct {
	engine.Answer
	node string
}

// queryPatience is how long an answer may take before the question is asked anew, of all nodes.
const queryPatience = 2 * time.Second

// finishedParts returns those of a flow's running job whose input has ended here. They still have their state.
func (n *Node) finishedParts(flow string) (jobs []*engine.Job) {
	n.state.Lock()
	defer n.state.Unlock()
	for _, g := range n.guests {
		for _, p := range g.parts {
			if p.over && g.assignment.Flow == flow && !g.assignment.Over {
				jobs = append(jobs, p.job.Core())
			}
		}
	}
	return jobs
}

// Ask is for a question that no running part on this node could settle.
// It asks the node that last had the key, or else all the others. An answer that is not settled is worth asking for again.
func (n *Node) Ask(ctx context.Context, q engine.Question) (answer engine.Answer) {
	if finished := n.finishedParts(q.Flow); finished != nil {
		if own := n.engine.Answer(ctx, q, finished...); own.Settled {
			return own
		}
	}
	group, qs := keyGroup{q.Flow, q.Stage, plan.GroupOf(q.Hash)}, &n.queries
	var answers chan answerFrom
	n.state.Lock()
	if qs.pending == nil {
		qs.pending, qs.homes = map[uint64]chan answerFrom{}, map[keyGroup]string{}
	}
	qs.asked++
	number, home, asked := qs.asked, qs.homes[group], 0
	for _, p := range n.peers {
		if p != n.self && p.up && !n.closed && (home == "" || p.Name == home) {
			p.send(control{Query: &query{Number: number, Question: &q}})
			asked++
		}
	}
	answers, answer.Runs = make(chan answerFrom, asked), home != "" || n.successions[q.Flow] != nil
	qs.pending[number], home = answers, ""
	n.state.Unlock()

	ctx, stop := context.WithTimeout(ctx, queryPatience)
	defer stop()
	for ; asked > 0 && !answer.Settled && ctx.Err() == nil; asked-- {
		select {
		case a := <-answers:
			if answer.Runs = answer.Runs || a.Runs; a.Settled {
				answer, home = a.Answer, a.node
			}
		case <-ctx.Done():
			answer.Runs = true // for all that is known
		}
	}
	n.state.Lock()
	defer n.state.Unlock()
	if delete(qs.pending, number); home == "" || answer.Err != "" {
		delete(qs.homes, group)
	} else {
		qs.homes[group] = home
	}
	return answer
}

func (n *Node) hearQuery(from *peer, q *query) {
	if q.Question == nil {
		select {
		case n.queries.pending[q.Number] <- answerFrom{q.Answer, from.Name}:
		default: // nobody waits any more
		}
		return
	}
	n.watchers.Go(func() {
		ctx, stop := context.WithTimeout(context.Background(), queryPatience)
		defer stop()
		answer := n.engine.Answer(ctx, *q.Question, n.finishedParts(q.Question.Flow)...)
		if len(answer.State) > maxRecord {
			answer.State, answer.Err = nil, fmt.Sprintf("the state takes %d bytes, and the most that can pass between nodes is %d", len(answer.State), maxRecord)
		}
		n.state.Lock()
		defer n.state.Unlock()
		if !n.closed {
			from.send(control{Query: &query{Number: q.Number, Answer: answer}})
		}
	})
}
