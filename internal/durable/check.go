package durable

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/plan"
)

// Check returns what keeps a flow from being durable.
func Check(g *graph.Graph) error {
	problems := slices.Concat(checkTypes(g), checkNames(g), checkMigrations(g))
	for i, problem := range problems {
		problems[i] = fmt.Errorf("flow %q: %w", g.Name, problem)
	}
	return errors.Join(problems...)
}

func checkTypes(g *graph.Graph) (problems []error) {
	for _, s := range g.Stages {
		if s.ByClass() {
			if err := codec.Check(s.Code.Takes()); err != nil {
				problems = append(problems, fmt.Errorf("stage %q cannot be durable: below Classes or FairBy a checkpoint saves what waits, but %w", s.Name, err))
			}
		}
		if s.Code.Keeps() == nil {
			continue
		}
		if err := plan.CheckState(s); err != nil {
			problems = append(problems, fmt.Errorf("stage %q cannot be durable: %w", s.Name, err))
		}
	}
	return problems
}

// checkNames refuses those that a manifest would not give back as they were, or that it could not tell apart.
// The names of classes, tenants and partitions are in records, which keep any bytes.
func checkNames(g *graph.Graph) (problems []error) {
	const notUTF8 = "is not valid UTF-8, which a checkpoint needs; convert it, as strings.ToValidUTF8 or strconv.Quote does"
	if !utf8.ValidString(g.StoredName()) {
		problems = append(problems, errors.New("its name "+notUTF8))
	}
	renamed := map[string]string{}
	for _, s := range g.Stages {
		if !utf8.ValidString(s.Name) {
			problems = append(problems, fmt.Errorf("the name of stage %q %s", s.Name, notUTF8))
		}
		if owner, ok := strings.CutSuffix(s.Name, waitingSuffix); ok && g.Has(owner) {
			problems = append(problems, fmt.Errorf("stage %q has the name under which a checkpoint keeps the messages that wait for stage %q; give it another", s.Name, owner))
		}
		if s.FormerName == "" {
			continue
		}
		if g.Has(s.FormerName) {
			problems = append(problems, fmt.Errorf("stage %q has RenamedFrom(%q), but a stage still has that name; "+
				"deploy the flow once without such a stage, and then remove the option", s.Name, s.FormerName))
		} else if other, taken := renamed[s.FormerName]; taken {
			problems = append(problems, fmt.Errorf("stages %q and %q both have RenamedFrom(%q); only one can have its state", other, s.Name, s.FormerName))
		}
		renamed[s.FormerName] = s.Name
	}
	return problems
}

// checkMigrations refuses those that could never apply. One that several stages have, as in Defaults, need only fit one of them.
func checkMigrations(g *graph.Graph) (problems []error) {
	type types struct{ from, to reflect.Type }
	settled := map[types]bool{}
	for _, s := range g.Stages {
		for _, m := range s.Migrations {
			if slices.ContainsFunc(migratable(s), func(t reflect.Type) bool { return codec.Holds(t, m.To) }) {
				settled[types{m.From, m.To}] = !encodedAlike(m.From, m.To)
			}
		}
	}
	for _, s := range g.Stages {
		for _, m := range s.Migrations {
			if settled[types{m.From, m.To}] {
				continue
			}
			settled[types{m.From, m.To}] = true
			why := fmt.Sprintf("it stores no %v. Migrate is for stages that keep state, and converts their values, not their keys", m.To)
			if encodedAlike(m.From, m.To) {
				why = "the two have the same fields, so a checkpoint cannot tell them apart. Rename or add a field in the new type"
			}
			problems = append(problems, fmt.Errorf("stage %q has Migrate from %v to %v, which can never apply: %s", s.Name, m.From, m.To, why))
		}
	}
	return problems
}

func encodedAlike(a, b reflect.Type) bool {
	return codec.Check(b) == nil && codec.SchemaOf(a).Same(codec.SchemaOf(b))
}

// migratable returns the types of all the values that a checkpoint can have for a stage.
func migratable(s *graph.Stage) []reflect.Type {
	types := storedValues(s)
	if !s.Kind.First() && (s.ByClass() || s.SetsAside() && s.Retries > 0) {
		types = append(types, s.Code.Takes())
	}
	if s.Position != nil {
		types = append(types, s.Position)
	}
	return types
}

// storedValues returns the type of the values in each of an operator's books. Keeps lists a watermark, and then each book's key and value.
func storedValues(s *graph.Stage) (types []reflect.Type) {
	kept := s.Code.Keeps()
	for i := 2; i < len(kept); i += 2 {
		types = append(types, kept[i])
	}
	return types
}
