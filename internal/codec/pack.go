package codec

import (
	"reflect"
	"slices"
	"time"
	"unsafe"
)

const (
	// maxPacked is the size of the largest type that is worth packing.
	maxPacked = 1024
	// maxZones is how many locations one Packer tells apart.
	maxZones = 32
)

// A Packer turns values into bytes and back within one process, so exactly that
// no program can tell. Unlike a [Codec] it ignores tags and marshallers, and takes
// unexported fields. It is not safe for concurrent use.
type Packer[T any] struct {
	program   program
	locations []uintptr // the offset of each time's
	zones     []*time.Location
}

// NewPacker returns nil unless T is made of numbers, strings and times, and is small.
func NewPacker[T any]() *Packer[T] {
	p, t := new(Packer[T]), reflect.TypeFor[T]()
	if t.Size() > maxPacked || !p.add(t, 0) {
		return nil
	}
	return p
}

func (p *Packer[T]) add(t reflect.Type, offset uintptr) bool {
	next := part{kind: t.Kind(), offset: offset, typ: t}
	switch kind := t.Kind(); {
	case isSync(t): // shows that its address is shared
		return false
	case t.Size() == 0:
		return true
	case isTime(t):
		for f := range t.Fields() {
			if f.Type == reflect.TypeFor[*time.Location]() {
				p.locations = append(p.locations, offset+f.Offset)
			} else if !p.add(f.Type, offset+f.Offset) {
				return false
			}
		}
		return true
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if !p.add(f.Type, offset+f.Offset) {
				return false
			}
		}
		return true
	case kind == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		next.elem = &program{parts: []part{{kind: reflect.Uint8}}, size: 1}
	case kind == reflect.Array:
		for i := range t.Len() {
			if !p.add(t.Elem(), offset+uintptr(i)*t.Elem().Size()) {
				return false
			}
		}
		return true
	case kind > reflect.Complex128 && kind != reflect.String:
		return false
	}
	p.program.parts = append(p.program.parts, next)
	return true
}

// Verbatim reports whether it packs a value as a [Codec] would encode it.
func (p *Packer[T]) Verbatim() bool {
	c, err := For[T]()
	return err == nil && len(p.locations) == 0 &&
		slices.EqualFunc(c.program.parts, p.program.parts, func(a, b part) bool { return a.kind == b.kind && a.offset == b.offset && a.typ == b.typ })
}

// Pack appends *v to b. It reports false if v has a time in one location too many.
func (p *Packer[T]) Pack(b []byte, v *T) ([]byte, bool) {
	for _, offset := range p.locations {
		location := *(**time.Location)(unsafe.Add(unsafe.Pointer(v), offset))
		i := slices.Index(p.zones, location)
		if i < 0 {
			if i = len(p.zones); i == maxZones {
				return b, false
			}
			p.zones = append(p.zones, location)
		}
		b = append(b, byte(i))
	}
	return p.program.encode(b, unsafe.Pointer(v), 0), true
}

// Unpack sets *v to what Pack put at the front of data, and returns the bytes
// after it. With borrow, its strings are valid only while data is unchanged.
func (p *Packer[T]) Unpack(data []byte, v *T, borrow bool) (rest []byte) {
	for i, offset := range p.locations {
		*(**time.Location)(unsafe.Add(unsafe.Pointer(v), offset)) = p.zones[data[i]]
	}
	r := reader{rest: data[len(p.locations):], borrows: borrow}
	p.program.decode(&r, unsafe.Pointer(v), 0)
	return r.rest
}
