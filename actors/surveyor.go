package actors

import (
	"bytes"
	"maps"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/stats"
)

// The optimizer and the burst predictor reason about whole flows. So nodes that
// share jobs publish surveys of their counters, and each can piece the flows together.

// Topics of a Board.
const (
	topicInterest = "interest" // the node has a use for surveys
	topicSurvey   = "survey"
	topicShares   = "shares"
)

// Board passes the latest word on a topic from each node of a cluster to the others.
type Board interface {
	Publish(topic string, data []byte)
	// Read returns what each other live node last published, by its name.
	Read(topic string) map[string][]byte
	// Active is called some ten times a second while the engine has work, and
	// when a job comes or goes.
	Active()
}

// surveyor is the actor that publishes this node's surveys, and takes in others'.
type surveyor struct {
	engine *Engine
	board  Board
	pid    *actor.PID

	encoder stats.Encoder
	next    time.Duration // no survey is published before this
	waiting bool          // a timer is set for then
	shared  bool          // in the last survey published
	chosen  farShares     // by this node, while it leads

	mu      sync.Mutex
	decoded map[string]decoded // by node
}

type (
	surveyDue struct{}
	// boardChanged tells a surveyor that another node has published.
	boardChanged struct{ topic string }
	// farShares are shares by node, server and flow. Sent to a surveyor they join
	// those that it publishes, and nil withdraws them all.
	farShares map[string]map[string]setShares
)

// Join has the engine share its figures with a cluster. It returns the function
// to call when another node has published on a topic.
func (e *Engine) Join(board Board) (changed func(topic string)) {
	s := &surveyor{engine: e, board: board}
	s.pid = e.Spawn("surveyor", incarnation{s})
	e.surveyor.Store(s)
	e.listen(s.pid)
	if e.optimizes() || e.config.predictor != nil {
		board.Publish(topicInterest, []byte{1})
	}
	return func(topic string) { e.system.Root.Send(s.pid, boardChanged{topic}) }
}

func (s *surveyor) receive(_ actor.Context, message any) {
	switch m := message.(type) {
	case nodeActive:
		s.board.Active()
		s.publishSoon()
	case surveyDue:
		s.waiting = false
		s.publishSoon()
	case farShares:
		s.publishShares(m)
	case boardChanged:
		switch m.topic {
		case topicShares:
			s.takeShares()
		case topicSurvey:
			s.engine.wakeListeners(s.pid) // another node is active
		}
	}
}

// publishSoon spaces surveys out, however fast jobs come and go.
func (s *surveyor) publishSoon() {
	if s.waiting || len(s.board.Read(topicInterest)) == 0 {
		return
	}
	now := s.engine.clock.Now()
	if s.waiting = now < s.next; s.waiting {
		time.AfterFunc(s.next-now, func() { s.engine.system.Root.Send(s.pid, surveyDue{}) })
		return
	}
	s.next = now + feedbackInterval
	own := s.engine.survey()
	if !own.Shared && !s.shared {
		return
	}
	s.shared = own.Shared
	if data, err := s.encoder.Encode(own); err == nil { // it is plain data
		s.board.Publish(topicSurvey, data)
	}
}

func (s *surveyor) publishShares(more farShares) {
	if more == nil && s.chosen == nil {
		return
	}
	if more != nil {
		for node, servers := range s.chosen {
			servers = maps.Clone(servers)
			maps.Copy(servers, more[node])
			more[node] = servers
		}
	}
	s.chosen = more
	if data, err := codec.Marshal(more); err == nil { // it is plain data
		s.board.Publish(topicShares, data)
	}
}

// takeShares applies what the leading node has chosen for this one.
func (s *surveyor) takeShares() {
	e := s.engine
	if !e.optimizes() {
		return
	}
	chosen, _ := codec.Unmarshal[farShares](s.board.Read(topicShares)[leader(e.view())]) // none, if it has said nothing
	e.assign(farShares{e.config.Node: chosen[e.config.Node]})
}

// A decoded survey is kept, since that of an idle node stays on the board.
type decoded struct {
	data   []byte
	survey stats.Survey
}

// others returns the latest surveys of the other nodes, which must not be changed.
func (e *Engine) others() (surveys []stats.Survey) {
	s := e.surveyor.Load()
	if s == nil {
		return nil
	}
	posts := s.board.Read(topicSurvey)
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := map[string]decoded{}
	for node, data := range posts {
		d := s.decoded[node]
		if !bytes.Equal(d.data, data) {
			other, err := stats.Decode(data, d.survey)
			if err != nil {
				continue
			}
			d = decoded{data, other}
		}
		latest[node], surveys = d, append(surveys, d.survey)
	}
	s.decoded = latest
	return surveys
}

// view returns the jobs and servers that bear on this node's.
func (e *Engine) view() stats.View { return stats.Combine(e.survey(), e.others()) }

// assign sends this node's schedulers their shares, and has those of other nodes published.
func (e *Engine) assign(shares farShares) {
	for server, own := range shares[e.config.Node] {
		if s := e.schedulers[server]; s != nil {
			e.system.Root.Send(s.pid, own)
		}
	}
	if delete(shares, e.config.Node); e.surveyor.Load() != nil && (shares == nil || len(shares) > 0) {
		e.system.Root.Send(e.surveyor.Load().pid, shares)
	}
}
