package codec

import (
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// Keys compares and hashes keys. They are the same if == says so, but also
// where they differ only in having NaNs, or one instant in different zones.
type Keys[K comparable] struct {
	parts keyParts
	// Plain says that == is right for K.
	Plain bool
	// Word says that K is an integer of 64 bits.
	Word bool
	// Compound says that K has several numbers or strings.
	Compound bool
}

// KeysOf returns the Keys of K.
func KeysOf[K comparable]() Keys[K] {
	t := reflect.TypeFor[K]()
	parts := partsOfKey(t)
	return Keys[K]{parts, !slices.ContainsFunc(parts, func(p part) bool {
		return p.kind == reflect.Float32 || p.kind == reflect.Float64 || p.kind == timeKind || p.kind == reflect.Interface
	}), t.Size() == 8 && t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr, len(parts) > 1}
}

// Hash returns the same for keys that are the same. Unless K holds a pointer or a
// channel, it does so in every process and on every architecture. Like a map, it
// panics on an interface that holds what cannot be compared.
func (k Keys[K]) Hash(key K) uint64 { return k.parts.hash(0, unsafe.Pointer(&key)) }

// Same reports whether a and b are one key.
func (k Keys[K]) Same(a, b K) bool { return k.parts.same(unsafe.Pointer(&a), unsafe.Pointer(&b)) }

// keyParts are the scalars in a key, exported or not.
type keyParts []part

var knownKeys sync.Map // of reflect.Type to keyParts

func partsOfKey(t reflect.Type) keyParts {
	parts, ok := knownKeys.Load(t)
	if !ok {
		parts, _ = knownKeys.LoadOrStore(t, keyParts(nil).add(t, 0))
	}
	return parts.(keyParts)
}

func (parts keyParts) add(t reflect.Type, offset uintptr) keyParts {
	kind := t.Kind()
	switch {
	case isTime(t):
		kind = timeKind
	case t == reflect.TypeFor[netip.Addr]():
		kind = addressKind
	case !t.Comparable():
		panic(fmt.Errorf("a key holds the unhashable type %v", t))
	case kind == reflect.Complex64:
		return parts.add(reflect.TypeFor[[2]float32](), offset)
	case kind == reflect.Complex128:
		return parts.add(reflect.TypeFor[[2]float64](), offset)
	case kind == reflect.Array && t.Elem().Kind() != reflect.Uint8:
		for i := range t.Len() {
			parts = parts.add(t.Elem(), offset+uintptr(i)*t.Elem().Size())
		}
		return parts
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if f.Name != "_" {
				parts = parts.add(f.Type, offset+f.Offset)
			}
		}
		return parts
	}
	return append(parts, part{kind: kind, offset: offset, typ: t})
}

// mix folds word into h with the finalizer of SplitMix64.
func mix(h, word uint64) uint64 {
	h = (h ^ word) + 0x9e3779b97f4a7c15
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

func (parts keyParts) hash(h uint64, key unsafe.Pointer) uint64 {
	for i := range parts {
		p := &parts[i]
		switch at := unsafe.Add(key, p.offset); p.kind {
		case reflect.String:
			h = mix(h, xxhash.Sum64String(*(*string)(at)))
		case reflect.Array:
			h = mix(h, xxhash.Sum64String(p.bytes(at)))
		case timeKind:
			h = mix(h, uint64((*time.Time)(at).UnixNano()))
		case addressKind:
			address := (*netip.Addr)(at).As16()
			h = mix(h, xxhash.Sum64(address[:]))
		case reflect.Interface:
			if t, held := p.held(at); t != nil {
				h = partsOfKey(t).hash(h, held)
			}
		default:
			h = mix(h, p.word(at))
		}
	}
	return h
}

func (parts keyParts) same(a, b unsafe.Pointer) bool {
	same := true
	for i := 0; i < len(parts) && same; i++ {
		p := &parts[i]
		switch x, y := unsafe.Add(a, p.offset), unsafe.Add(b, p.offset); p.kind {
		case reflect.String:
			same = *(*string)(x) == *(*string)(y)
		case reflect.Array:
			same = p.bytes(x) == p.bytes(y)
		case timeKind:
			same = (*time.Time)(x).Round(0).Equal((*time.Time)(y).Round(0)) // not by the monotonic clock
		case addressKind:
			same = *(*netip.Addr)(x) == *(*netip.Addr)(y)
		case reflect.Interface:
			t, heldX := p.held(x)
			u, heldY := p.held(y)
			same = t == u && (t == nil || partsOfKey(t).same(heldX, heldY))
		default:
			same = p.word(x) == p.word(y)
		}
	}
	return same
}

func (p *part) bytes(at unsafe.Pointer) string { return unsafe.String((*byte)(at), p.typ.Size()) }

// held returns the type of what an interface holds, and a copy of it.
func (p *part) held(at unsafe.Pointer) (reflect.Type, unsafe.Pointer) {
	words := *(*[2]unsafe.Pointer)(at) // copied, so that keys need not escape to the heap
	v := reflect.NewAt(p.typ, unsafe.Pointer(&words)).Elem().Elem()
	if !v.IsValid() {
		return nil, nil
	}
	held := reflect.New(v.Type())
	held.Elem().Set(v)
	return v.Type(), held.UnsafePointer()
}

// word returns a number or an address, with one zero and one NaN.
func (p *part) word(at unsafe.Pointer) uint64 {
	switch p.kind {
	case reflect.Bool, reflect.Int8, reflect.Uint8:
		return uint64(*(*byte)(at))
	case reflect.Int16, reflect.Uint16:
		return uint64(*(*uint16)(at))
	case reflect.Int32, reflect.Uint32:
		return uint64(*(*uint32)(at))
	case reflect.Int64, reflect.Uint64:
		return *(*uint64)(at)
	case reflect.Int:
		return uint64(*(*int)(at))
	case reflect.Float32:
		return floatWord(float64(*(*float32)(at)))
	case reflect.Float64:
		return floatWord(*(*float64)(at))
	}
	return uint64(*(*uintptr)(at))
}

func floatWord(f float64) uint64 {
	switch {
	case f == 0:
		return 0
	case math.IsNaN(f):
		return math.MaxUint64
	}
	return math.Float64bits(f)
}

// CheckKey returns an error if keys of type t that are the same here might not be after
// the trip, if keys that differ might be the same, or if they might hash differently on another node.
func CheckKey(t reflect.Type) error { return checkKey(t, t.String(), false) }

// checkKey is told whether the type is inside one that encodes itself. Its fields' names and tags then play no part.
func checkKey(t reflect.Type, path string, marshalled bool) error {
	marshalled = marshalled || encodesItself(t)
	switch kind := t.Kind(); {
	case isTime(t), t.PkgPath() == "net/netip":
	case kind == reflect.Array:
		return checkKey(t.Elem(), path+"[]", marshalled)
	case kind == reflect.Struct:
		for f := range t.Fields() {
			at := path + "." + f.Name
			if !marshalled && isLostFromKey(f) {
				return fmt.Errorf("key %s is unexported or tagged `cbor:\"-\"`, so keys that differ only in it would be stored as one; "+
					"export it, without that tag, or take it out of the key", at)
			}
			if err := checkKey(f.Type, at, marshalled); err != nil {
				return err
			}
		}
	case kind == reflect.Pointer, kind == reflect.Chan, kind == reflect.UnsafePointer, kind == reflect.Interface:
		return fmt.Errorf("key %s may compare by address (%s), which means nothing to another process; use strings, numbers or structs of them", path, kind)
	}
	return nil
}

// isLostFromKey reports whether == looks at a field that is not encoded.
func isLostFromKey(f reflect.StructField) bool {
	return f.Name != "_" && f.Type.Size() > 0 && (leftOut(f) || !f.IsExported() && !f.Anonymous)
}
