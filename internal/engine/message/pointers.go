package message

import "reflect"

// HoldsPointers reports whether a stale value of a type could keep memory alive.
func HoldsPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return HoldsPointers(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if HoldsPointers(field.Type) {
				return true
			}
		}
		return false
	default:
		return t.Kind() > reflect.Complex128
	}
}
