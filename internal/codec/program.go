package codec

import (
	"encoding"
	"fmt"
	"math/big"
	"reflect"
	"runtime"
	"time"
)

// A program is the parts of a type. Those of nested structs are in line.
type program struct {
	parts []part
	size  uintptr
	typ   reflect.Type
	// refers says that some part does.
	refers bool

	// These are set only in what programOf returns.
	mayShare    bool           // not every value is a tree
	marshals    bool           // some part that is not behind a reference has a user's marshaller
	fragileKeys bool           // see reachesFragileKey
	schema      func() *Schema // for reading graphs
}

type part struct {
	kind   reflect.Kind
	offset uintptr
	typ    reflect.Type
	elem   *program // of an array, a slice, a pointer or a map
	key    *program
	refers bool // it is a pointer, a slice or a map, or an array that holds one
}

// Kinds beyond reflect's, for types that are not taken apart.
const (
	timeKind = reflect.UnsafePointer + 1 + iota
	bigIntKind
	binaryKind
	cborKind
	addressKind
)

// marshals reports whether a kind is that of a type which encodes itself.
func marshals(kind reflect.Kind) bool { return kind == binaryKind || kind == cborKind }

type (
	cborMarshaler   interface{ MarshalCBOR() ([]byte, error) }
	cborUnmarshaler interface{ UnmarshalCBOR([]byte) error }
)

// marshallers are the ways in which a type may encode itself.
var marshallers = []struct {
	kind    reflect.Kind
	format  string
	out, in reflect.Type
}{
	{cborKind, "CBOR", reflect.TypeFor[cborMarshaler](), reflect.TypeFor[cborUnmarshaler]()},
	{binaryKind, "Binary", reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler]()},
}

const remedy = "tag the field `cbor:\"-\"` to leave it behind, or give the type MarshalBinary and UnmarshalBinary"

// A compiler keeps the programs that it has begun, so that a recursive type ends.
type compiler map[reflect.Type]*program

func (c compiler) compile(t reflect.Type, path string) (*program, error) {
	if p := c[t]; p != nil {
		return p, nil
	}
	p := &program{size: t.Size(), typ: t}
	c[t] = p
	return p, c.add(p, t, 0, path)
}

func (c compiler) add(p *program, t reflect.Type, offset uintptr, path string) error {
	kind, err := kindOf(t, path)
	next := part{kind: kind, offset: offset, typ: t}
	switch kind {
	case reflect.Struct:
		return c.addFields(p, t, offset, path)
	case reflect.Pointer:
		next.elem, err = c.compile(t.Elem(), path)
	case reflect.Slice, reflect.Array:
		if next.elem, err = c.compile(t.Elem(), path+"[]"); t.Size() == 0 {
			return err
		}
	case reflect.Map:
		if err = checkKey(t.Key(), path+"[key]", false); err == nil {
			next.key, err = c.compile(t.Key(), path+"[key]")
		}
		if err == nil {
			next.elem, err = c.compile(t.Elem(), path+"[]")
		}
	case reflect.Interface:
		err = fmt.Errorf("%s is an interface, whose dynamic type would be lost; use a concrete type", path)
	case reflect.Func, reflect.Chan, reflect.Uintptr, reflect.UnsafePointer:
		err = fmt.Errorf("%s is a %s, which cannot be encoded; %s", path, kind, remedy)
	}
	next.refers = refers(t)
	p.refers = p.refers || next.refers
	p.parts = append(p.parts, next)
	return err
}

func (c compiler) addFields(p *program, t reflect.Type, offset uintptr, path string) error {
	for f := range t.Fields() {
		switch at := path + "." + f.Name; {
		case leftOut(f):
		case f.Tag.Get("json") == "-" && f.Tag.Get("cbor") == "":
			return fmt.Errorf("%s is tagged `json:\"-\"`, so may not be meant to leave the process; "+
				"tag it `cbor:%q` to send it, or `cbor:\"-\"` to leave it behind", at, f.Name)
		case !f.IsExported() && !f.Anonymous:
			return fmt.Errorf("%s is unexported and would be lost; export it, %s", at, remedy)
		default:
			if err := c.add(p, f.Type, offset+f.Offset, at); err != nil {
				return err
			}
		}
	}
	return nil
}

// leftOut reports whether a field holds nothing, or its author gave it up.
func leftOut(f reflect.StructField) bool {
	return f.Name == "_" || f.Tag.Get("cbor") == "-" || !f.IsExported() && f.Type.Size() == 0
}

// isTime reports whether t is time.Time, or a type defined as it.
func isTime(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[time.Time]())
}

// kindOf returns how a type travels.
func kindOf(t reflect.Type, path string) (reflect.Kind, error) {
	switch {
	case isTime(t):
		return timeKind, nil
	case t == reflect.TypeFor[big.Int]():
		return bigIntKind, nil
	}
	for _, m := range marshallers {
		if !reflect.PointerTo(t).Implements(m.out) || borrows(t, m.out) {
			continue
		}
		if !reflect.PointerTo(t).Implements(m.in) {
			return m.kind, fmt.Errorf("%s has Marshal%s but no Unmarshal%[2]s, so no node could read it", path, m.format)
		}
		return m.kind, nil
	}
	return t.Kind(), nil
}

// borrows reports whether t has a marshaller only through an embedded field,
// which would send that field alone.
func borrows(t, marshaller reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type.Implements(marshaller) || reflect.PointerTo(f.Type).Implements(marshaller)) {
			return !declares(t, marshaller) && !declares(reflect.PointerTo(t), marshaller)
		}
	}
	return false
}

// declares tells a type's own method from a promoted one, which reflection shows
// only as a wrapper that the compiler wrote.
func declares(receiver, marshaller reflect.Type) bool {
	// A name that is not a constant would make the linker keep every method of the user's program.
	m, ok := receiver.MethodByName("MarshalBinary")
	if marshaller == reflect.TypeFor[cborMarshaler]() {
		m, ok = receiver.MethodByName("MarshalCBOR")
	}
	if !ok {
		return false
	}
	fn := runtime.FuncForPC(m.Func.Pointer())
	file, _ := fn.FileLine(fn.Entry())
	return file != "<autogenerated>"
}
