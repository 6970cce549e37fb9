package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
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
		if crossed || part.Spread && !part.Dealt {
			if err := codec.Check(s.Code.Takes()); err != nil {
				problems = append(problems, fmt.Errorf("flow %q: stage %q may take its input from another node, but %w", l.Graph.Name, s.Name, err))
			}
		}
		if s.Code.Keeps() != nil && !part.Stays() {
			if err := CheckState(s); err != nil {
				problems = append(problems, fmt.Errorf("flow %q: stage %q may have to move its state to another node, but %w", l.Graph.Name, s.Name, err))
			}
		}
	}
	return errors.Join(problems...)
}

// CheckState returns an error if what a stage keeps would not survive being encoded.
func CheckState(s *graph.Stage) (err error) {
	if s.Key != nil {
		err = codec.CheckKey(s.Key)
	}
	for _, kept := range s.Code.Keeps() {
		err = cmp.Or(err, codec.Check(kept))
	}
	return err
}

func shape(t reflect.Type) string {
	if codec.Check(t) != nil { // it will not travel
		return t.String()
	}
	described, _ := json.Marshal(codec.SchemaOf(t))
	return fmt.Sprint(t, string(described))
}

// Fingerprint sums up what two nodes must agree on to share a job: the stages,
// their edges, the types that travel, and the settings that give state its meaning.
// It cannot see into functions.
func Fingerprint(g *graph.Graph) string {
	h := sha256.New()
	if g.Durable != nil {
		fmt.Fprintln(h, "durable", dealt(g))
	}
	for _, class := range g.Classes {
		fmt.Fprintf(h, "class %q\n", class.Name)
	}
	for _, s := range g.Stages {
		if s.Labelled {
			fmt.Fprintln(h, "labelled")
		}
		fmt.Fprintf(h, "%q %v %d %t %t %q\n", s.Name, s.Kind, s.Parallel, s.Unordered, s.EventTime, s.Ports)
		for _, edge := range s.Inputs {
			fmt.Fprintf(h, "from %q %d\n", edge.From.Name, edge.Port)
		}
		if !s.Kind.First() {
			fmt.Fprintln(h, "takes", s.Key != nil, shape(s.Code.Takes()))
		}
		for _, kept := range s.Code.Keeps() {
			fmt.Fprintln(h, "keeps", shape(kept))
		}
		// These give stored state its meaning, so replicas that differ in them cannot be one stage.
		if code, ok := s.Code.(interface{ StateKind() string }); ok {
			fmt.Fprintf(h, "is %q %d %d\n", code.StateKind(), s.StateTTL, s.EventTTL)
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}
