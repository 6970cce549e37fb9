package codec

import (
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Hasher returns a hash of K under which equal keys agree. Unless K holds a
// pointer or a channel, the hash is also the same in every process and on every
// architecture.
func Hasher[K comparable]() func(K) uint64 {
	var fast any
	switch any(*new(K)).(type) {
	case string:
		fast = func(k string) uint64 { return mix(0, xxhash.Sum64String(k)) }
	case int:
		fast = func(k int) uint64 { return mix(0, uint64(k)) }
	case int32:
		fast = func(k int32) uint64 { return mix(0, uint64(k)) }
	case int64:
		fast = func(k int64) uint64 { return mix(0, uint64(k)) }
	case uint32:
		fast = func(k uint32) uint64 { return mix(0, uint64(k)) }
	case uint64:
		fast = func(k uint64) uint64 { return mix(0, k) }
	}
	if hash, ok := fast.(func(K) uint64); ok {
		return hash
	}
	return func(k K) uint64 { return hashValue(0, reflect.ValueOf(&k).Elem()) }
}

// mix folds word into h with the finalizer of SplitMix64.
func mix(h, word uint64) uint64 {
	h = (h ^ word) + 0x9e3779b97f4a7c15
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

func mixFloat(h uint64, f float64) uint64 {
	if f == 0 || math.IsNaN(f) { // -0 equals 0, and a NaN's bits depend on the processor
		return mix(h, 0)
	}
	return mix(h, math.Float64bits(f))
}

func hashValue(h uint64, v reflect.Value) uint64 {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return mix(h, xxhash.Sum64String(v.String()))
	case v.CanInt():
		return mix(h, uint64(v.Int()))
	case v.CanUint():
		return mix(h, v.Uint())
	case v.CanFloat():
		return mixFloat(h, v.Float())
	case v.CanComplex():
		return mixFloat(mixFloat(h, real(v.Complex())), imag(v.Complex()))
	case kind == reflect.Bool:
		if v.Bool() {
			return mix(h, 1)
		}
		return mix(h, 0)
	case kind == reflect.Array:
		for i := range v.Len() {
			h = hashValue(h, v.Index(i))
		}
		return h
	case kind == reflect.Struct:
		return hashStruct(h, v)
	case kind == reflect.Interface && !v.IsNil():
		return hashValue(h, v.Elem())
	case kind == reflect.Pointer, kind == reflect.Chan, kind == reflect.UnsafePointer:
		return mix(h, uint64(uintptr(v.UnsafePointer())))
	default:
		return mix(h, 0)
	}
}

func hashStruct(h uint64, v reflect.Value) uint64 {
	if opaqueKey(v.Type()) {
		if !v.CanInterface() {
			return h // hidden in an unexported field: the other fields must do
		}
		switch k := v.Interface().(type) {
		case time.Time:
			return mix(h, uint64(k.UnixNano()))
		case fmt.Stringer:
			return mix(h, xxhash.Sum64String(k.String()))
		}
	}
	for i := range v.NumField() {
		h = hashValue(h, v.Field(i))
	}
	return h
}

// opaqueKey reports whether t is one of the standard library's values that
// hold a pointer inside, and so are hashed by what they stand for.
func opaqueKey(t reflect.Type) bool {
	return t == timeType || t.PkgPath() == "net/netip"
}

// CheckKey returns an error if keys of type t that are equal here might not be
// after the trip, or might hash differently on another node.
func CheckKey(t reflect.Type) error { return checkKey(t, t.String()) }

func checkKey(t reflect.Type, path string) error {
	switch kind := t.Kind(); {
	case opaqueKey(t):
	case kind == reflect.Array:
		return checkKey(t.Elem(), path+"[]")
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if err := checkKey(f.Type, path+"."+f.Name); err != nil {
				return err
			}
		}
	case kind == reflect.Pointer, kind == reflect.Chan, kind == reflect.UnsafePointer, kind == reflect.Interface:
		return fmt.Errorf("key %s may compare by address (%s), which means nothing on another node; use strings, numbers or structs of them", path, kind)
	}
	return nil
}
