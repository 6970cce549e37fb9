package durable

import (
	"errors"
	"fmt"
	"go/token"
	"reflect"
	"slices"
	"strings"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

// match gives each stage its tables, and returns a loader for each stored one that is
// of use. It refuses state that would be lost, unless the flow says to forget that.
func (s *Share) match() (map[uint32]tableLoaders, error) {
	for _, st := range s.stages {
		for _, book := range st.replicas[0].Books {
			layout := book.Layout()
			st.tables = append(st.tables, checkpoint.Table{Name: layout.Name, Key: codec.SchemaOf(layout.Key), Value: codec.SchemaOf(layout.Value)})
		}
	}
	loaders := map[uint32]tableLoaders{}
	var problems []error
	for _, stored := range s.store.Stages {
		err := s.matchStage(stored, loaders)
		switch {
		case err == nil || !slices.ContainsFunc(stored.Tables, s.hasData):
		case stored.Dispensable || s.forgets(stored.Name, ""):
			s.logger.Warn("forgetting state", "stage", stored.Name, "records", stored.Records(), "because", err)
		default:
			what := "state for"
			if stored.Committed != nil {
				what = "output that waits for"
			} else if strings.HasSuffix(stored.Name, waitingSuffix) {
				what = "messages that wait for"
			}
			problems = append(problems, fmt.Errorf("the checkpoint has %s stage %q, but %w. To drop all of that, give flow.Durable flow.Forget(%[2]q)",
				what, strings.TrimSuffix(stored.Name, waitingSuffix), err))
		}
	}
	for _, st := range s.stages {
		for i := range st.tables {
			if st.tables[i].ID == 0 {
				st.tables[i].ID = s.store.LastTable + uint32(maxBooks*st.index+i+1)
			}
		}
	}
	return loaders, errors.Join(problems...)
}

// maxBooks is the most that a stage may have. With it each node can number new tables by itself, and all agree.
const maxBooks = 16

// matchStage returns why a stored stage is of no use, if it is of none.
func (s *Share) matchStage(stored checkpoint.Stage, loaders map[uint32]tableLoaders) error {
	name := s.presentName(stored.Name)
	owner := strings.TrimSuffix(name, waitingSuffix)
	if s.flow.Has(name) && !s.runs(name) || s.flow.Has(owner) && !s.runs(owner) {
		return nil // the nodes that run it will see to it
	}
	err := fmt.Errorf("it has no stage of that name. If the stage was renamed, give it flow.RenamedFrom(%q)", owner)
	switch {
	case s.flow.Has(name):
		err = fmt.Errorf("that was %s, and now keeps no state", stored.Kind)
	case s.flow.Has(owner):
		err = errors.New("that is no longer below Classes or FairBy, nor retries out of order. Let the old flow finish them first")
	default:
		if former, ok := formerSink(s.store.Manifest, stored); ok {
			s.removedSinks = append(s.removedSinks, former)
		}
	}
	for _, st := range s.stages {
		if st.name == name {
			err = st.match(stored, loaders)
		}
	}
	return err
}

// presentName returns the name that a stored stage now has. RenamedFrom counts only until the stage is stored under its new name.
func (s *Share) presentName(stored string) string {
	former := strings.TrimSuffix(stored, waitingSuffix)
	i := slices.IndexFunc(s.flow.Stages, func(st *graph.Stage) bool { return st.FormerName == former })
	if i < 0 {
		return stored
	}
	name := s.flow.Stages[i].Name + stored[len(former):]
	if slices.ContainsFunc(s.store.Stages, func(other checkpoint.Stage) bool { return other.Name == name }) {
		return stored
	}
	return name
}

// underPresentNames returns the stored stages, under the names that they now have.
func (s *Share) underPresentNames() *checkpoint.Manifest {
	m := &checkpoint.Manifest{Stages: slices.Clone(s.store.Stages)}
	for i := range m.Stages {
		m.Stages[i].Name = s.presentName(m.Stages[i].Name)
	}
	return m
}

func (s *Share) runs(stage string) bool {
	return slices.ContainsFunc(s.cores, func(core *engine.Job) bool {
		return slices.ContainsFunc(core.Stages, func(running *engine.Stage) bool { return running.Name == stage })
	})
}

// hasData reports whether a stored table has records, or output that has yet to be committed.
func (s *Share) hasData(t checkpoint.Table) bool {
	return t.Records > 0 || slices.ContainsFunc(s.store.Outputs, func(o checkpoint.Output) bool { return slices.Contains(o.Tables, t.ID) })
}

// forgets reports whether Forget covers a field of a stored stage, or with "" all of that. The stage's old and new names both count.
func (s *Share) forgets(stored, field string) bool {
	names := []string{stored, strings.TrimSuffix(stored, waitingSuffix), strings.TrimSuffix(s.presentName(stored), waitingSuffix)}
	for _, forgotten := range s.flow.Durable.Forget {
		for _, name := range names {
			if forgotten == name || field != "" && strings.HasPrefix(forgotten, name+".") && strings.HasPrefix(name+"."+field+".", forgotten+".") {
				return true
			}
		}
	}
	return false
}

// match gives the stage no table unless all the stored ones that have data fit.
func (s *stage) match(stored checkpoint.Stage, loaders map[uint32]tableLoaders) error {
	found, err := s.findLoaders(stored)
	if s.sink != nil && stored.Committed != nil {
		s.sink.stored = stored.AsSink()
		if stored.Committed.Number > 0 {
			s.sink.committed = s.sink.markerOf(*stored.Committed)
		}
		if err != nil { // its output is to be forgotten, and the destination may have some of that
			s.sink.stored.Since = s.share.store.Number
		}
	}
	if err != nil {
		return err
	}
	for i, table := range stored.Tables {
		l := found[i]
		if l == nil {
			continue
		}
		loaders[table.ID] = append(loaders[table.ID], l)
		if l.decode == nil && s.tables[l.book].ID == 0 {
			s.tables[l.book].ID = table.ID
		} else if s.sink != nil {
			s.tables = append(s.tables, table)
		}
	}
	for _, r := range s.replicas {
		r.watermark = stored.Watermark
		if r.Flushed != nil {
			*r.Flushed = stored.Flushed
		}
	}
	return nil
}

// findLoaders returns one for each stored table, or nil for one that does not fit and is empty.
func (s *stage) findLoaders(stored checkpoint.Stage) ([]*loader, error) {
	if kind := s.replicas[0].Kind; kind != stored.Kind {
		return nil, fmt.Errorf("that was %s, and is now %s", stored.Kind, kind)
	}
	found := make([]*loader, len(stored.Tables))
	for i, table := range stored.Tables {
		var err error
		found[i], err = s.findLoader(stored.Name, table)
		if err != nil && s.share.hasData(table) {
			return nil, err
		}
	}
	return found, nil
}

func (s *stage) findLoader(storedName string, table checkpoint.Table) (*loader, error) {
	book := slices.IndexFunc(s.tables, func(t checkpoint.Table) bool { return t.Name == table.Name })
	switch {
	case book < 0 && table.Name == "slices":
		return nil, errors.New("it no longer has flow.Combine, which alone can merge the slices of its open windows. Give it Combine again")
	case book < 0:
		return nil, fmt.Errorf("it no longer keeps %q, of which there are %d", table.Name, table.Records)
	case !table.Key.Same(s.tables[book].Key):
		return nil, fmt.Errorf("the type of its keys, which was %v, has changed, and keys cannot be migrated", table.Key)
	}
	layout := s.replicas[0].Books[book].Layout()
	l := &loader{stage: s, book: book, everywhere: layout.Everywhere}
	if table.Value.Same(s.tables[book].Value) {
		return l, nil
	}

	rules := codec.Rules{
		Forgets:   func(field string) bool { return s.share.forgets(storedName, field) },
		IsWrapper: isWrapper, Vacant: s.Vacant,
	}
	for _, m := range s.Migrations {
		rules.Migrations = append(rules.Migrations, codec.Migration(m))
	}
	upgrade, losses := table.Value.UpgradeTo(layout.Value, rules)
	if len(losses) > 0 {
		return nil, s.explainLosses(losses)
	}
	if len(upgrade.Forgotten) > 0 && s.share.hasData(table) {
		s.share.logger.Warn("forgetting fields", "stage", s.Name, "because", fmt.Sprint(upgrade.Forgotten))
	}
	l.decode = upgrade.Decode
	return l, nil
}

func (s *stage) explainLosses(losses []codec.Loss) error {
	var changes, fields []string
	for _, loss := range losses {
		if slices.Contains(changes, loss.String()) {
			continue
		}
		changes = append(changes, loss.String())
		if loss.Field != "" {
			fields = append(fields, fmt.Sprintf("%q", s.Name+"."+loss.Field))
		}
	}
	advice := "To convert what is stored, give the stage flow.Migrate"
	if len(s.Migrations) > 0 {
		advice = "None of the stage's flow.Migrate options fits: give it one from a type that has the stored fields, which \"actord state print\" shows"
	}
	if len(fields) == len(changes) {
		advice += fmt.Sprintf(". To drop only that data, give flow.Durable flow.Forget(%s)", strings.Join(fields, ", "))
	}
	return fmt.Errorf("%s. %s", strings.Join(changes, ", and "), advice)
}

// module is the path of this module, with a slash.
var module = strings.TrimSuffix(reflect.TypeFor[Share]().PkgPath(), "internal/durable")

// isWrapper reports whether a type is one of this module's that users cannot name.
func isWrapper(t reflect.Type) bool {
	path, isOurs := strings.CutPrefix(t.PkgPath(), module)
	if !isOurs || strings.HasSuffix(path, "_test") {
		return false
	}
	return strings.HasPrefix(path, "internal/") || strings.HasPrefix(path, "runtime/") && !token.IsExported(t.Name())
}
