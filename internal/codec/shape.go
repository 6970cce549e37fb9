package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
)

// Shape describes T and everything in it. Types of the same shape read each
// other's values.
func Shape[T any]() string {
	var b strings.Builder
	describe(&b, reflect.TypeFor[T](), map[reflect.Type]bool{})
	return b.String()
}

func describe(b *strings.Builder, t reflect.Type, seen map[reflect.Type]bool) {
	fmt.Fprintf(b, "%s:%s", t, t.Kind())
	if seen[t] || marshalsItself(t) {
		return
	}
	seen[t] = true
	b.WriteByte('(')
	switch t.Kind() {
	case reflect.Map:
		describe(b, t.Key(), seen)
		describe(b, t.Elem(), seen)
	case reflect.Array:
		fmt.Fprint(b, t.Len(), " ") // the decoder would cut or pad one of another length
		describe(b, t.Elem(), seen)
	case reflect.Pointer, reflect.Slice:
		describe(b, t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if !leftOut(f) {
				fmt.Fprintf(b, "%s %q ", f.Name, cmp.Or(f.Tag.Get("cbor"), f.Tag.Get("json")))
				describe(b, f.Type, seen)
			}
		}
	}
	b.WriteByte(')')
}
