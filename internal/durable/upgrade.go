package durable

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/state"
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
	loaders, problems := map[uint32]tableLoaders{}, []error{}
	for _, stored := range s.store.Stages {
		err := errors.New("it has no stage of that name that keeps state")
		if name := strings.TrimSuffix(stored.Name, waitingSuffix); s.flow.Has(stored.Name) && !s.runs(stored.Name) || s.flow.Has(name) && !s.runs(name) {
			continue // the nodes that do will see to it
		}
		for _, st := range s.stages {
			if st.name == stored.Name {
				err = st.match(stored, loaders)
			}
		}
		holds := stored.Records() > 0 || slices.ContainsFunc(s.store.Outputs, stored.Awaits)
		switch {
		case err == nil || !holds:
		case stored.Dispensable || slices.Contains(s.flow.Durable.Forget, stored.Name):
			s.logger.Warn("forgetting state", "stage", stored.Name, "records", stored.Records(), "because", err)
		default:
			problems = append(problems, fmt.Errorf("the checkpoint has state for stage %q, but %w. To drop that state, give flow.Durable flow.Forget(%[1]q)",
				stored.Name, err))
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

// maxBooks is more than any stage has. With it each node can number new tables by itself, and all agree.
const maxBooks = 8

func (s *Share) runs(stage string) bool {
	return slices.ContainsFunc(s.cores, func(core *engine.Job) bool {
		return slices.ContainsFunc(core.Stages, func(running *engine.Stage) bool { return running.Name == stage })
	})
}

// match changes nothing unless all the stored tables fit.
func (s *stage) match(stored checkpoint.Stage, loaders map[uint32]tableLoaders) error {
	if s.sink != nil && stored.Committed != nil {
		s.sink.committed = *stored.Committed
	}
	if kind := s.replicas[0].Kind; kind != stored.Kind {
		return fmt.Errorf("that was %s, and is now %s", stored.Kind, kind)
	}
	found := make([]*loader, len(stored.Tables))
	for i, table := range stored.Tables {
		book := slices.IndexFunc(s.tables, func(t checkpoint.Table) bool { return t.Name == table.Name })
		if book < 0 || !table.Key.Same(s.tables[book].Key) {
			return fmt.Errorf("the type of its keys, which was %v, has changed", table.Key)
		}
		decode, err := s.decoder(table.Value, book)
		if err != nil {
			return err
		}
		found[i] = &loader{s, book, decode, s.replicas[0].Books[book].Layout().Everywhere}
	}
	for i, table := range stored.Tables {
		l := found[i]
		if loaders[table.ID] = append(loaders[table.ID], l); l.decode == nil && s.tables[l.book].ID == 0 {
			s.tables[l.book].ID = table.ID
		} else if s.sink != nil {
			s.tables = append(s.tables, table)
		}
	}
	for _, r := range s.replicas {
		r.watermark = stored.Watermark
	}
	return nil
}

// decoder prefers a migration from exactly the stored type, then fields that have come and gone, and then any migration that fits.
func (s *stage) decoder(stored *codec.Schema, book int) (state.Decoder, error) {
	now, to := s.tables[book].Value, s.replicas[0].Books[book].Layout().Value
	if stored.Same(now) {
		return nil, nil //nolint:nilnil // none is needed
	}
	migrating := func(fits func(from *codec.Schema) bool) state.Decoder {
		for _, m := range s.Migrations {
			if m.To == to && fits(codec.SchemaOf(m.From)) {
				return func(data []byte, pointer any) error {
					old := reflect.New(m.From).Interface()
					if err := stored.Decode(data, old); err != nil {
						return err
					}
					return m.Convert(old, pointer)
				}
			}
		}
		return nil
	}
	if decode := migrating(stored.Same); decode != nil {
		return decode, nil
	}
	removed, err := stored.Becomes(now)
	if len(removed) > 0 || err != nil {
		if decode := migrating(func(from *codec.Schema) bool { lost, err := stored.Becomes(from); return err == nil && len(lost) == 0 }); decode != nil {
			return decode, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w. To convert it, give the stage flow.Migrate", err)
	}
	if len(removed) > 0 {
		s.share.logger.Warn("dropping fields that state no longer has", "stage", s.Name, "fields", removed)
	}
	return stored.Decode, nil
}
