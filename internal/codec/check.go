package codec

import (
	"cmp"
	stdencoding "encoding"
	"fmt"
	"math/big"
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

var timeType = reflect.TypeFor[time.Time]()

// marshallers are the ways in which a type may encode itself.
var marshallers = []struct {
	format  string
	out, in reflect.Type
}{
	{"CBOR", reflect.TypeFor[cbor.Marshaler](), reflect.TypeFor[cbor.Unmarshaler]()},
	{"Binary", reflect.TypeFor[stdencoding.BinaryMarshaler](), reflect.TypeFor[stdencoding.BinaryUnmarshaler]()},
}

func marshalsItself(t reflect.Type) bool {
	if t == reflect.TypeFor[big.Int]() {
		return true
	}
	for _, m := range marshallers {
		if reflect.PointerTo(t).Implements(m.out) {
			return true
		}
	}
	return false
}

func scalar(k reflect.Kind) bool {
	return k == reflect.String || reflect.Bool <= k && k <= reflect.Float64 && k != reflect.Uintptr
}

// leftOut reports whether a field holds nothing, or its author gave it up.
func leftOut(f reflect.StructField) bool {
	return f.Name == "_" || f.Tag.Get("cbor") == "-" || !f.IsExported() && f.Type.Size() == 0
}

type checker struct {
	open      map[reflect.Type]bool // true while a type is being checked, false after
	recursive bool
}

func (c *checker) check(t reflect.Type, path string) error {
	if open, seen := c.open[t]; seen {
		c.recursive = c.recursive || open
		return nil
	}
	c.open[t] = true
	defer func() { c.open[t] = false }()

	if marshalsItself(t) {
		return checkMarshaller(t, path)
	}
	switch kind := t.Kind(); {
	case scalar(kind):
		return nil
	case kind == reflect.Pointer:
		return c.check(t.Elem(), path)
	case kind == reflect.Slice, kind == reflect.Array:
		return c.check(t.Elem(), path+"[]")
	case kind == reflect.Map:
		return cmp.Or(checkKey(t.Key(), path+"[key]"), c.check(t.Key(), path+"[key]"), c.check(t.Elem(), path+"[]"))
	case kind == reflect.Struct:
		return c.checkFields(t, path, map[string]string{})
	case kind == reflect.Interface:
		return fmt.Errorf("%s is an interface, whose dynamic type would be lost between nodes; use a concrete type", path)
	default:
		return fmt.Errorf("%s is a %s, which cannot travel between nodes; %s", path, kind, remedy)
	}
}

const remedy = "tag the field `cbor:\"-\"` to leave it behind, or give the type MarshalBinary and UnmarshalBinary"

// checkFields checks a struct. Embedded structs share their parent's names,
// which maps each name on the wire to the field that took it.
func (c *checker) checkFields(t reflect.Type, path string, names map[string]string) error {
	for f := range t.Fields() {
		if leftOut(f) {
			continue
		}
		at := path + "." + f.Name
		tag := cmp.Or(f.Tag.Get("cbor"), f.Tag.Get("json"))
		name, _, _ := strings.Cut(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct && name == ""
		var err error
		switch {
		case tag == "-":
			err = fmt.Errorf("%s is tagged `json:\"-\"` and would be lost between nodes; tag it `cbor:%q` to send it, or `cbor:\"-\"` to leave it behind", at, f.Name)
		case !f.IsExported() && (!embedded || inner != f.Type):
			err = fmt.Errorf("%s is unexported and would be lost between nodes; export it, %s", at, remedy)
		case embedded && c.open[inner]:
			err = fmt.Errorf("%s embeds its own type and would be lost between nodes; give the field a name", at)
		case embedded:
			c.open[inner] = true
			err = c.checkFields(inner, at, names)
			delete(c.open, inner)
		default:
			name = cmp.Or(name, f.Name)
			if other, taken := names[name]; taken {
				return fmt.Errorf("%s and %s would both travel as %q; rename one with a `cbor` tag", other, at, name)
			}
			names[name] = at
			err = c.check(f.Type, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkMarshaller(t reflect.Type, path string) error {
	for _, m := range marshallers {
		if !reflect.PointerTo(t).Implements(m.out) {
			continue
		}
		method := "Marshal" + m.format
		if !reflect.PointerTo(t).Implements(m.in) {
			return fmt.Errorf("%s has %s but no Unmarshal%s, so no node could read it", path, method, m.format)
		}
		if t.Kind() != reflect.Struct || t.NumField() < 2 || declares(t, method) {
			return nil
		}
		for f := range t.Fields() {
			if f.Anonymous && (f.Type.Implements(m.out) || reflect.PointerTo(f.Type).Implements(m.out)) {
				return fmt.Errorf("%s.%s is embedded, and its %s would send that field alone; give the field a name", path, f.Name, method)
			}
		}
		return nil
	}
	return nil
}

// declares tells a type's own method from one promoted from an embedded
// field, which reflection shows only as a wrapper that the compiler wrote.
func declares(t reflect.Type, name string) bool {
	for _, receiver := range []reflect.Type{t, reflect.PointerTo(t)} {
		// A name that is not a constant would make the linker keep every
		// method of the user's program.
		m, ok := receiver.MethodByName("MarshalBinary")
		if name == "MarshalCBOR" {
			m, ok = receiver.MethodByName("MarshalCBOR")
		}
		if !ok {
			continue
		}
		fn := runtime.FuncForPC(m.Func.Pointer())
		if file, _ := fn.FileLine(fn.Entry()); file != "<autogenerated>" {
			return true
		}
	}
	return false
}
