package codec

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"
)

// What a type's own marshaller keeps of a key, and which location a time has, show only once there is a value.

// has reports whether any part of the type is of a kind, unless it is behind a reference.
func (p *program) has(wanted func(part) bool) bool {
	return slices.ContainsFunc(p.parts, func(part part) bool { return wanted(part) || part.kind == reflect.Array && part.elem.has(wanted) })
}

func hasOwnEncoding(p part) bool { return marshals(p.kind) && p.typ.PkgPath() != "net/netip" }

// isFragileKey reports whether a map's key of this type may be unequal to what it is decoded as.
func (p *program) isFragileKey() bool {
	return p.has(func(p part) bool { return p.kind == timeKind || hasOwnEncoding(p) })
}

// reachesFragileKey reports whether a value of the type can hold a map whose keys are fragile.
func (p *program) reachesFragileKey(seen map[*program]bool) bool {
	if seen[p] {
		return false
	}
	seen[p] = true
	return slices.ContainsFunc(p.parts, func(part part) bool {
		return part.key != nil && part.key.isFragileKey() || part.elem != nil && part.elem.reachesFragileKey(seen)
	})
}

// CheckStoredKey returns an error unless a key, which c has encoded as data, would be decoded as the same key.
func CheckStoredKey[K comparable](c Codec[K], keys Keys[K], key *K, data []byte) error {
	if !c.program.marshals {
		return nil
	}
	var decoded K
	if _, err := c.Decode(data, &decoded); err != nil {
		return err
	}
	if !keys.Same(*key, decoded) {
		return fmt.Errorf("a key of type %v is not the same once its own methods have marshalled and unmarshalled it, "+
			"so a restart would lose its state; have them keep all of it, or have KeyBy return only what they keep", c.program.typ)
	}
	return nil
}

// CheckMapKeys returns an error if *v holds a map in which some key could not be found again after being encoded and decoded.
func (c Codec[T]) CheckMapKeys(v *T) (err error) {
	if !c.program.fragileKeys {
		return nil
	}
	defer explain("storing", c.program.typ, &err)
	for _, t := range explore(c.program.typ, unsafe.Pointer(v)).targets {
		if t.mapType != nil && t.mapType.fields[0].flat.isFragileKey() {
			t.checkKeys()
		}
	}
	return nil
}

func (t *target) checkKeys() {
	keys := t.mapType.fields[0].flat
	decoded := reflect.New(keys.typ)
	var data []byte
	eachEntry(t.mapType.typ, t.mapAt(), func(at, _ unsafe.Pointer) bool {
		data = keys.encode(data[:0], at, 0)
		decoded.Elem().SetZero()
		keys.decode(&reader{rest: data}, decoded.UnsafePointer(), 0)
		key := reflect.NewAt(keys.typ, at).Elem()
		canBeFound := key.Equal(key) // it is false of a NaN
		if canBeFound && !key.Equal(decoded.Elem()) {
			panic(fault{fmt.Errorf("a %v has a key that would not be equal to itself after a restart; "+
				"if that holds a time, use t.UTC() or t.Unix(), since == compares a time's location by address", t.mapType.typ)})
		}
		return true
	})
}
