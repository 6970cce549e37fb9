package codec

import "reflect"

// This file reads a value by its stored schema, into a type whose fields may have come, gone and moved.

// decodeWhole reads a value that is no part of another.
func (s *Schema) decodeWhole(r *reader, v reflect.Value) {
	if !asTree(func() { s.decode(r, v, 0) }) {
		s.decodeGraph(r, v)
	}
}

func (s *Schema) decode(r *reader, v reflect.Value, depth int) {
	if r.substitute == nil || !r.substitute(s, v, depth) {
		s.decodeAsStored(r, v, depth)
	}
}

func (s *Schema) decodeAsStored(r *reader, v reflect.Value, depth int) {
	if depth > maxSchemaDepth {
		panic(errTooDeep)
	}
	s = s.target()
	if r.graph != nil {
		r.graph.begin(s, v)
	}
	if r.graph != nil && isReference(s.kind) {
		s.decodeReference(r, v, depth)
		return
	}
	switch s.kind {
	case reflect.Struct:
		for _, part := range s.Parts {
			if f, ok := fieldFor(part, v.Type()); ok {
				part.decode(r, reflect.NewAt(f.Type, v.Field(f.Index[0]).Addr().UnsafePointer()).Elem(), depth+1)
			} else {
				newPrinter(r).print(part, depth+1)
			}
		}
	case reflect.Pointer:
		if r.tag(1) == 1 {
			v.Set(reflect.New(v.Type().Elem()))
			s.Parts[0].decode(r, v.Elem(), depth+1)
		}
	case reflect.Slice:
		if n := r.length(s.Parts[0].takesBytes); n >= 0 {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			s.Parts[0].decode(r, v.Index(i), depth+1)
		}
	case reflect.Map:
		if n := r.length(s.Parts[0].takesBytes); n >= 0 {
			v.Set(reflect.MakeMapWithSize(v.Type(), n))
			s.decodeEntries(r, v, n, depth+1)
		}
	default:
		must(programOf(v.Type())).decode(r, v.Addr().UnsafePointer(), 0)
	}
}

// decodeEntries reads n entries into a map.
func (s *Schema) decodeEntries(r *reader, v reflect.Value, n, depth int) {
	for range n {
		key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		s.Parts[0].decode(r, key, depth)
		s.Parts[1].decode(r, elem, depth)
		v.SetMapIndex(key, elem)
	}
}

// fieldFor returns the field of t that a stored field is read into, if there is one.
func fieldFor(stored *Schema, t reflect.Type) (reflect.StructField, bool) {
	if t.Kind() != reflect.Struct {
		return reflect.StructField{}, false
	}
	f, ok := t.FieldByName(stored.Field)
	return f, ok && len(f.Index) == 1 && !leftOut(f)
}

// maxSchemaDepth is above maxDepth, which does not count structs and arrays.
const maxSchemaDepth = 8 * maxDepth
