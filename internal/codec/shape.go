package codec

import (
	"fmt"
	"reflect"
	"strings"
)

// Shape describes a type and everything in it. Types of the same shape read
// each other's values.
func Shape(t reflect.Type) string {
	var b strings.Builder
	describe(&b, t, map[reflect.Type]bool{})
	return b.String()
}

func describe(b *strings.Builder, t reflect.Type, seen map[reflect.Type]bool) {
	kind, _ := kindOf(t, "")
	fmt.Fprintf(b, "%s:%d", t, kind)
	if seen[t] {
		return
	}
	seen[t] = true
	b.WriteByte('(')
	switch kind {
	case reflect.Map:
		describe(b, t.Key(), seen)
		describe(b, t.Elem(), seen)
	case reflect.Array:
		fmt.Fprint(b, t.Len(), " ")
		describe(b, t.Elem(), seen)
	case reflect.Pointer, reflect.Slice:
		describe(b, t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if !leftOut(f) {
				b.WriteString(f.Name + " ")
				describe(b, f.Type, seen)
			}
		}
	}
	b.WriteByte(')')
}
