package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/graph"
)

// Check returns whatever may have to travel and would not survive it. What it
// asks of a spread flow does not depend on how many nodes there are today.
func (l *Layout) Check() error {
	var problems []error
	for i, s := range l.Graph.Stages {
		if s.Kind.First() {
			continue
		}
		part := l.Parts[l.Homes[i][0]]
		crossed := slices.ContainsFunc(s.Inputs, func(e graph.Edge) bool { return l.Homes[l.Index[e.From]][0] != l.Homes[i][0] })
		if crossed || part.Spread {
			if err := codec.Check(s.Code.Takes()); err != nil {
				problems = append(problems, fmt.Errorf("flow %q: stage %q may take its input from another node, but %w", l.Graph.Name, s.Name, err))
			}
		}
		if kept := s.Code.Keeps(); kept != nil && !part.Stays() {
			err := codec.Check(kept)
			if s.Key != nil {
				err = cmp.Or(codec.CheckKey(s.Key), err)
			}
			if err != nil {
				problems = append(problems, fmt.Errorf("flow %q: stage %q may have to move its state to another node, but %w", l.Graph.Name, s.Name, err))
			}
		}
	}
	return errors.Join(problems...)
}

// Fingerprint sums up what two nodes must agree on to share a job: the stages,
// their edges, and the types that travel. It cannot see into functions.
func Fingerprint(g *graph.Graph) string {
	h := sha256.New()
	for _, s := range g.Stages {
		fmt.Fprintf(h, "%q %v %d %t %t %q\n", s.Name, s.Kind, s.Parallel, s.Unordered, s.EventTime, s.Ports)
		for _, edge := range s.Inputs {
			fmt.Fprintf(h, "from %q %d\n", edge.From.Name, edge.Port)
		}
		if !s.Kind.First() {
			fmt.Fprintln(h, "takes", s.Key != nil, codec.Shape(s.Code.Takes()))
		}
		if kept := s.Code.Keeps(); kept != nil {
			fmt.Fprintln(h, "keeps", codec.Shape(kept))
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}
