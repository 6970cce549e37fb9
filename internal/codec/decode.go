package codec

import (
	"encoding"
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"reflect"
	"time"
	"unsafe"
)

var (
	errCutShort = fault{errors.New("it is cut short")}
	errDamaged  = fault{errors.New("it has a number that does not fit its type")}
)

// A reader is the bytes that are left to decode.
type reader struct {
	rest    []byte
	borrows bool         // strings are not copied
	graph   *graphReader // nil while a tree is being read
	// substitute may be nil. Schema.decode offers it each part first, and it reports whether it has read that.
	substitute func(s *Schema, v reflect.Value, depth int) bool
}

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		panic(errCutShort)
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) unsigned(most uint64) uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		panic(errCutShort)
	}
	if r.rest = r.rest[n:]; v > most {
		panic(errDamaged)
	}
	return v
}

// tag reads the number that begins a pointer, a slice or a map in a tree.
func (r *reader) tag(most uint64) uint64 {
	v := r.unsigned(graphMark)
	if v == graphMark {
		panic(errGraphFollows)
	}
	if v > most {
		panic(errDamaged)
	}
	return v
}

// signed takes the most that the unsigned type of the same size holds.
func (r *reader) signed(most uint64) int64 {
	u := r.unsigned(most)
	return int64(u>>1) ^ -int64(u&1)
}

func (r *reader) text() []byte { return r.take(r.unsigned(math.MaxInt)) }

func (r *reader) float() (word uint64) {
	if len(r.rest) > 0 && r.rest[0] > 8 {
		return binary.BigEndian.Uint64(r.take(8))
	}
	for i, b := range r.take(r.unsigned(8)) {
		word |= uint64(b) << (56 - 8*i)
	}
	return word
}

// decode fills a value that is zero.
func (p *program) decode(r *reader, value unsafe.Pointer, depth int) {
	if depth > maxDepth {
		panic(errTooDeep)
	}
	for i := range p.parts {
		part := &p.parts[i]
		switch at := unsafe.Add(value, part.offset); part.kind {
		case reflect.Bool:
			*(*bool)(at) = r.unsigned(1) == 1
		case reflect.Int8, reflect.Uint8:
			*(*byte)(at) = r.take(1)[0]
		case reflect.Int:
			*(*int)(at) = int(r.signed(math.MaxUint))
		case reflect.Int16:
			*(*int16)(at) = int16(r.signed(math.MaxUint16))
		case reflect.Int32:
			*(*int32)(at) = int32(r.signed(math.MaxUint32))
		case reflect.Int64:
			*(*int64)(at) = r.signed(math.MaxUint64)
		case reflect.Uint, reflect.Uintptr:
			*(*uint)(at) = uint(r.unsigned(math.MaxUint))
		case reflect.Uint16:
			*(*uint16)(at) = uint16(r.unsigned(math.MaxUint16))
		case reflect.Uint32:
			*(*uint32)(at) = uint32(r.unsigned(math.MaxUint32))
		case reflect.Uint64:
			*(*uint64)(at) = r.unsigned(math.MaxUint64)
		case reflect.Float32:
			*(*uint32)(at) = binary.LittleEndian.Uint32(r.take(4))
		case reflect.Float64:
			*(*uint64)(at) = r.float()
		case reflect.Complex64:
			*(*[2]uint32)(at) = [2]uint32{binary.LittleEndian.Uint32(r.take(4)), binary.LittleEndian.Uint32(r.take(4))}
		case reflect.Complex128:
			*(*[2]uint64)(at) = [2]uint64{r.float(), r.float()}
		case reflect.String:
			if text := r.text(); r.borrows {
				*(*string)(at) = unsafe.String(unsafe.SliceData(text), len(text))
			} else {
				*(*string)(at) = string(text)
			}
		case reflect.Array:
			part.elem.decodeEach(r, at, part.typ.Len(), depth)
		case timeKind:
			*(*time.Time)(at) = r.time()
		default:
			part.decodeIndirect(r, reflect.NewAt(part.typ, at), depth+1)
		}
	}
}

func (p *part) decodeIndirect(r *reader, pointer reflect.Value, depth int) {
	switch v := pointer.Elem(); p.kind {
	case bigIntKind:
		must(0, pointer.Interface().(*big.Int).GobDecode(r.text()))
	case binaryKind:
		must(0, pointer.Interface().(encoding.BinaryUnmarshaler).UnmarshalBinary(r.text()))
	case cborKind:
		must(0, pointer.Interface().(cborUnmarshaler).UnmarshalCBOR(r.text()))
	case reflect.Pointer:
		if r.tag(1) == 1 {
			v.Set(reflect.New(p.typ.Elem()))
			p.elem.decode(r, v.UnsafePointer(), depth)
		}
	case reflect.Slice:
		if n := r.length(len(p.elem.parts) > 0 && p.elem.size > 0); n >= 0 {
			v.Set(reflect.MakeSlice(p.typ, n, n))
			p.elem.decodeEach(r, v.UnsafePointer(), n, depth)
		}
	case reflect.Map:
		if n := r.length(p.key.size > 0); n >= 0 {
			v.Set(reflect.MakeMapWithSize(p.typ, n))
			key, elem := reflect.New(p.typ.Key()), reflect.New(p.typ.Elem())
			for range n {
				key.Elem().SetZero()
				elem.Elem().SetZero()
				p.key.decode(r, key.UnsafePointer(), depth)
				p.elem.decode(r, elem.UnsafePointer(), depth)
				v.SetMapIndex(key.Elem(), elem.Elem())
			}
		}
	}
}

// length returns -1 for nil. It checks a length against the bytes present before anything is allocated.
func (r *reader) length(takesBytes bool) int {
	n := int(r.tag(math.MaxInt32)) - 1
	if takesBytes && n > len(r.rest)+1 {
		panic(errCutShort)
	}
	return n
}

func (p *program) decodeEach(r *reader, first unsafe.Pointer, n, depth int) {
	if p.isByte() {
		copy(unsafe.Slice((*byte)(first), n), r.take(uint64(n)))
		return
	}
	for i := 0; i < n && len(p.parts) > 0; i++ {
		p.decode(r, unsafe.Add(first, uintptr(i)*p.size), depth)
	}
}
