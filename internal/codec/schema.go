package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// A Schema says how values of a type are encoded, so that they can be read by
// a program that has another type, or none. It is stored as JSON.
type Schema struct {
	Kind   string    `json:"kind"`
	Type   string    `json:"type,omitempty"` // Go's name, which matters only if the type encodes itself
	Field  string    `json:"field,omitempty"`
	Length int       `json:"length,omitempty"` // of an array
	Parts  []*Schema `json:"parts,omitempty"`  // a struct's fields, a map's key and element, or else the element
	// Repeats, for a type that has come before, counts which of the outermost schema's that was, from 1.
	Repeats int `json:"repeats,omitempty"`

	kind       reflect.Kind
	repeated   *Schema
	takesBytes bool
}

var kindNames = func() map[reflect.Kind]string {
	names := map[reflect.Kind]string{timeKind: "time", bigIntKind: "big.Int", binaryKind: "binary", cborKind: "cbor"}
	for kind := reflect.Bool; kind <= reflect.Struct; kind++ {
		if !slices.Contains([]reflect.Kind{reflect.Int, reflect.Uint, reflect.Uintptr, reflect.Chan, reflect.Func, reflect.Interface}, kind) {
			names[kind] = kind.String()
		}
	}
	return names
}()

// SchemaOf returns the schema of a type that has passed [Check].
func SchemaOf(t reflect.Type) *Schema {
	s := schemaOf(t, new([]reflect.Type))
	_ = s.Resolve() // only one that was read can be wrong
	return s
}

// schemaOf lists in seen the type of each schema that it makes, or nil if that is not to be repeated.
func schemaOf(t reflect.Type, seen *[]reflect.Type) *Schema {
	i := slices.Index(*seen, t)
	if *seen = append(*seen, nil); i >= 0 {
		return &Schema{Kind: "again", Repeats: i + 1}
	}
	if t.Name() != "" && t.Kind() >= reflect.Array && t.Kind() != reflect.String {
		(*seen)[len(*seen)-1] = t
	}
	kind, _ := kindOf(t, "")
	s := &Schema{Type: t.Name()}
	switch kind {
	case reflect.Int:
		kind = reflect.Int64
	case reflect.Uint:
		kind = reflect.Uint64
	case reflect.Map:
		s.Parts = []*Schema{schemaOf(t.Key(), seen), schemaOf(t.Elem(), seen)}
	case reflect.Array:
		s.Length = t.Len()
		fallthrough
	case reflect.Pointer, reflect.Slice:
		s.Parts = []*Schema{schemaOf(t.Elem(), seen)}
	case reflect.Struct:
		for f := range t.Fields() {
			if !leftOut(f) {
				s.Parts = append(s.Parts, schemaOf(f.Type, seen))
				s.Parts[len(s.Parts)-1].Field = f.Name
			}
		}
	}
	if s.Kind = kindNames[kind]; s.Type == s.Kind {
		s.Type = ""
	}
	return s
}

var errBadSchema = errors.New("a type is described wrongly")

// Resolve checks a schema that has been read, and readies it for use.
func (s *Schema) Resolve() error { return s.resolve(new([]*Schema)) }

func (s *Schema) resolve(seen *[]*Schema) error {
	if s == nil {
		return errBadSchema
	}
	if *seen, s.takesBytes = append(*seen, s), true; s.Repeats > 0 && s.Repeats < len(*seen) {
		s.repeated = (*seen)[s.Repeats-1].target()
		s.takesBytes = s.repeated.takesBytes
		return nil
	}
	for kind, name := range kindNames {
		if name == s.Kind {
			s.kind = kind
		}
	}
	parts := map[reflect.Kind]int{reflect.Pointer: 1, reflect.Slice: 1, reflect.Array: 1, reflect.Map: 2, reflect.Struct: len(s.Parts)}
	if s.kind == reflect.Invalid || len(s.Parts) != parts[s.kind] || s.Length < 0 {
		return errBadSchema
	}
	for _, part := range s.Parts {
		if err := part.resolve(seen); err != nil {
			return err
		}
	}
	if s.kind == reflect.Struct || s.kind == reflect.Array {
		s.takesBytes = (s.kind == reflect.Struct || s.Length > 0) && slices.ContainsFunc(s.Parts, func(p *Schema) bool { return p.takesBytes })
	}
	return nil
}

func (s *Schema) target() *Schema {
	if s.repeated != nil {
		return s.repeated
	}
	return s
}

// String names the type.
func (s *Schema) String() string {
	switch s = s.target(); {
	case s.Type != "":
		return s.Type
	case s.kind == reflect.Pointer:
		return "*" + s.Parts[0].Kind
	case s.kind == reflect.Slice:
		return "[]" + s.Parts[0].Kind
	case s.kind == reflect.Array:
		return fmt.Sprintf("[%d]%s", s.Length, s.Parts[0].Kind)
	}
	return s.Kind
}

// Same reports whether the two are encoded alike, and their fields named alike.
func (s *Schema) Same(other *Schema) bool {
	seen := map[[2]*Schema]bool{}
	var same func(a, b *Schema) bool
	same = func(a, b *Schema) bool {
		if a, b = a.target(), b.target(); seen[[2]*Schema{a, b}] {
			return true
		}
		seen[[2]*Schema{a, b}] = true
		return a.resembles(b) && slices.EqualFunc(a.Parts, b.Parts, func(a, b *Schema) bool { return a.Field == b.Field && same(a, b) })
	}
	return same(s, other)
}

func (s *Schema) resembles(other *Schema) bool {
	return s.kind == other.kind && s.Length == other.Length && (s.kind != binaryKind && s.kind != cborKind || s.Type == other.Type)
}
