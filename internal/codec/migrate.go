package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Migration turns a value of one type into one of another. Convert takes a pointer to each.
type Migration struct {
	From, To reflect.Type
	Convert  func(from, to any) error
}

// Rules say how values that were stored as one type may become values of another. Fields may always be added or reordered.
type Rules struct {
	// Migrations apply at any depth, wherever the present type is a To and what was stored is not.
	Migrations []Migration
	// Forgets reports whether the data of a field may be discarded. It is given a [Loss.Field].
	Forgets func(field string) bool
	// IsWrapper reports whether a struct is the runtime's own. The fields of those may go, and are never named to users.
	IsWrapper func(reflect.Type) bool
	// Vacant is given a pointer to a struct that has been read, and reports whether one of its fields stands for
	// no value. Such a field stays zero, since a migration may not expect a value that its user never made.
	Vacant func(holder reflect.Value, field string) bool
}

// Loss is stored data for which the present type has no place.
type Loss struct {
	// Field is the path to it, such as "Address.Zip". It is empty if all of the user's value is lost.
	Field string
	// Removed says that the field has gone. Otherwise its type has changed.
	Removed bool

	change string
	field  place
}

func (l Loss) String() string {
	switch {
	case l.Removed:
		return fmt.Sprintf("the field %s has been removed or renamed", l.Field)
	case l.Field == "":
		return "the type of its values " + l.change
	}
	return fmt.Sprintf("the type of the field %s %s", l.Field, l.change)
}

// An Upgrade reads values that were stored as another type. It is safe for concurrent use.
type Upgrade struct {
	// Forgotten is what it discards, as the rules allow.
	Forgotten []Loss

	stored   *Schema
	rules    Rules
	migrated map[place]*Migration
	skipped  map[place]bool
}

// place is a part of a stored value, and the type into which it is read.
type place struct {
	stored *Schema
	to     reflect.Type
}

// UpgradeTo returns how to read values of s as a type that has passed [Check], or else the losses that the rules do not allow.
func (s *Schema) UpgradeTo(to reflect.Type, rules Rules) (*Upgrade, []Loss) {
	u := &Upgrade{stored: s, rules: rules, migrated: map[place]*Migration{}, skipped: map[place]bool{}}
	p := planner{Upgrade: u, entered: map[place]bool{}}
	var refused []Loss
	for _, loss := range p.plan(place{s, to}, Loss{}) {
		if loss.Field == "" || !rules.Forgets(loss.Field) {
			refused = append(refused, loss)
			continue
		}
		u.Forgotten = append(u.Forgotten, loss)
		if !loss.Removed {
			u.skipped[loss.field] = true
		}
	}
	if len(refused) > 0 {
		return nil, refused
	}
	return u, nil
}

type planner struct {
	*Upgrade
	entered map[place]bool // the places that enclose the present one, so that a recursive type ends
}

// plan returns what would be lost at a place. The argument in says which of the user's fields that is in.
//
// It prefers a migration from exactly the stored type, then reading field by field, and then any migration that loses nothing.
func (p planner) plan(at place, in Loss) []Loss {
	if at.stored.Same(SchemaOf(at.to)) {
		return nil
	}
	if p.migrate(at, func(from reflect.Type) bool { return at.stored.Same(SchemaOf(from)) }) {
		return nil
	}
	losses := p.planParts(at, in)
	losesNothing := func(from reflect.Type) bool { return len(p.planParts(place{at.stored, from}, in)) == 0 }
	if len(losses) > 0 && p.migrate(at, losesNothing) {
		return nil
	}
	return losses
}

// migrate gives a place the first migration that fits, and reports whether there was one.
func (p planner) migrate(at place, fits func(from reflect.Type) bool) bool {
	for i, m := range p.rules.Migrations {
		if m.To == at.to && fits(m.From) {
			p.migrated[at] = &p.rules.Migrations[i]
			return true
		}
	}
	return false
}

func (p planner) planParts(at place, in Loss) []Loss {
	old, now := at.stored.target(), SchemaOf(at.to)
	if p.entered[place{old, at.to}] {
		return nil
	}
	p.entered[place{old, at.to}] = true
	defer delete(p.entered, place{old, at.to})

	switch {
	case !old.resembles(now):
		in.change = fmt.Sprintf("was %v, and is now %v", old, now)
		return []Loss{in}
	case old.kind == reflect.Map && !old.Parts[0].Same(now.Parts[0]): // converting keys could make two into one
		in.change = fmt.Sprintf("was a map with keys of %v, and those have changed", old.Parts[0])
		return []Loss{in}
	case old.kind == reflect.Struct:
		return p.planFields(old, now, at.to, in)
	case len(old.Parts) > 0:
		return p.plan(place{old.Parts[len(old.Parts)-1], at.to.Elem()}, in)
	}
	return nil
}

func (p planner) planFields(old, now *Schema, to reflect.Type, in Loss) (losses []Loss) {
	isWrapper := p.rules.IsWrapper(to)
	for _, part := range old.Parts {
		path := strings.TrimPrefix(in.Field+"."+part.Field, ".")
		if !slices.ContainsFunc(now.Parts, func(kept *Schema) bool { return kept.Field == part.Field }) {
			if !isWrapper {
				losses = append(losses, Loss{Field: path, Removed: true})
			}
			continue
		}
		field, _ := to.FieldByName(part.Field)
		at, within := place{part, field.Type}, in
		if !isWrapper {
			within = Loss{Field: path, field: at}
		}
		losses = append(losses, p.plan(at, within)...)
	}
	return losses
}

// Holds reports whether values of t can contain a part that a [Migration] to another type could make.
func Holds(t, part reflect.Type) bool {
	seen := map[reflect.Type]bool{}
	var holds func(t reflect.Type) bool
	holds = func(t reflect.Type) bool {
		if t == part || seen[t] {
			return t == part
		}
		seen[t] = true
		switch kind, _ := kindOf(t, ""); kind {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			return holds(t.Elem())
		case reflect.Struct:
			for f := range t.Fields() {
				if !leftOut(f) && holds(f.Type) {
					return true
				}
			}
		}
		return false
	}
	return holds(t)
}

// Decode reads a stored value into what pointer points to, which must be zero.
func (u *Upgrade) Decode(data []byte, pointer any) (err error) {
	v := reflect.ValueOf(pointer).Elem()
	defer explain("decoding", v.Type(), &err)
	d := &upgrading{Upgrade: u, reader: reader{rest: data}}
	d.substitute = d.read
	u.stored.decodeWhole(&d.reader, v)
	return d.err
}

// upgrading is the reading of one value.
type upgrading struct {
	*Upgrade
	reader
	err error // the first of a migration
	// holder is the innermost struct that is being read. Zero values in it are postponed until it can say which fields are vacant.
	holder    reflect.Value
	postponed []conversion
}

type conversion struct {
	*Migration
	from, to reflect.Value
}

func (d *upgrading) read(s *Schema, v reflect.Value, depth int) bool {
	at := place{s, v.Type()}
	switch m := d.migrated[at]; {
	case d.skipped[at]:
		newPrinter(&d.reader).print(s, depth+1)
	case m != nil:
		old := reflect.New(m.From).Elem()
		s.decodeAsStored(&d.reader, old, depth+1)
		d.convert(conversion{m, old, v})
	case s.target().kind == reflect.Struct && len(d.migrated) > 0:
		d.readHolder(s, v, depth)
	default:
		return false
	}
	return true
}

func (d *upgrading) readHolder(s *Schema, holder reflect.Value, depth int) {
	postponed := d.readFields(s, holder, depth)
	for i := 0; i < holder.NumField() && len(postponed) > 0; i++ {
		if d.rules.Vacant(holder.Addr(), holder.Type().Field(i).Name) {
			postponed = slices.DeleteFunc(postponed, func(c conversion) bool { return encloses(holder.Field(i), c.to) })
		}
	}
	for _, c := range postponed {
		d.convert(c)
	}
}

// readFields returns the conversions that were postponed. Reading may be broken off by a panic, and begin again.
func (d *upgrading) readFields(s *Schema, holder reflect.Value, depth int) []conversion {
	outer, postponedInOuter := d.holder, d.postponed
	defer func() { d.holder, d.postponed = outer, postponedInOuter }()
	d.holder, d.postponed = holder, nil
	s.decodeAsStored(&d.reader, holder, depth)
	return d.postponed
}

func (d *upgrading) convert(c conversion) {
	if c.from.IsZero() && d.holder.IsValid() && encloses(d.holder, c.to) {
		d.postponed = append(d.postponed, c)
		return
	}
	d.err = cmp.Or(d.err, c.run())
}

func (c conversion) run() (err error) {
	defer explain("migrating", c.From, &err)
	if err := c.Convert(c.from.Addr().Interface(), c.to.Addr().Interface()); err != nil {
		return fmt.Errorf("migrating %v: %w", c.From, err)
	}
	return nil
}

// encloses reports whether one value lies in the memory of another, and not behind a pointer, a slice or a map.
func encloses(outer, inner reflect.Value) bool {
	return inner.UnsafeAddr()-outer.UnsafeAddr() < outer.Type().Size()
}
