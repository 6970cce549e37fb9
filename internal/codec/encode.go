package codec

import (
	"encoding"
	"encoding/binary"
	"fmt"
	"math/big"
	"math/bits"
	"reflect"
	"time"
	"unsafe"
)

// maxDepth is how many pointers, slices and maps a tree may nest. A value that is deeper is encoded as a graph.
const maxDepth = 10_000

var errTooDeep = fault{fmt.Errorf("it nests more than %d deep", maxDepth)}

// A fault is the panic by which a program gives up on a value.
type fault struct{ error }

func must[T any](v T, err error) T {
	if err != nil {
		panic(fault{err})
	}
	return v
}

func (p *program) encode(b []byte, value unsafe.Pointer, depth int) []byte {
	if depth > maxDepth {
		panic(errTooDeep)
	}
	for i := range p.parts {
		part := &p.parts[i]
		switch at := unsafe.Add(value, part.offset); part.kind {
		case reflect.Bool, reflect.Int8, reflect.Uint8:
			b = append(b, *(*byte)(at))
		case reflect.Int:
			b = binary.AppendVarint(b, int64(*(*int)(at)))
		case reflect.Int16:
			b = binary.AppendVarint(b, int64(*(*int16)(at)))
		case reflect.Int32:
			b = binary.AppendVarint(b, int64(*(*int32)(at)))
		case reflect.Int64:
			b = binary.AppendVarint(b, *(*int64)(at))
		case reflect.Uint, reflect.Uintptr:
			b = binary.AppendUvarint(b, uint64(*(*uint)(at)))
		case reflect.Uint16:
			b = binary.AppendUvarint(b, uint64(*(*uint16)(at)))
		case reflect.Uint32:
			b = binary.AppendUvarint(b, uint64(*(*uint32)(at)))
		case reflect.Uint64:
			b = binary.AppendUvarint(b, *(*uint64)(at))
		case reflect.Float32:
			b = binary.LittleEndian.AppendUint32(b, *(*uint32)(at))
		case reflect.Float64:
			b = appendFloat(b, *(*uint64)(at))
		case reflect.Complex64:
			b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, *(*uint32)(at)), (*[2]uint32)(at)[1])
		case reflect.Complex128:
			b = appendFloat(appendFloat(b, *(*uint64)(at)), (*[2]uint64)(at)[1])
		case reflect.String:
			b = appendText(b, *(*string)(at))
		case reflect.Array:
			b = part.elem.encodeEach(b, at, part.typ.Len(), depth)
		case timeKind:
			b = appendTime(b, *(*time.Time)(at))
		default:
			b = part.encodeIndirect(b, reflect.NewAt(part.typ, at), depth+1)
		}
	}
	return b
}

// encodeIndirect writes 0 for nil, and otherwise one more than a length.
func (p *part) encodeIndirect(b []byte, pointer reflect.Value, depth int) []byte {
	v := pointer.Elem()
	switch {
	case p.kind == bigIntKind:
		return appendText(b, must(pointer.Interface().(*big.Int).GobEncode()))
	case p.kind == binaryKind:
		return appendText(b, must(pointer.Interface().(encoding.BinaryMarshaler).MarshalBinary()))
	case p.kind == cborKind:
		return appendText(b, must(pointer.Interface().(cborMarshaler).MarshalCBOR()))
	case v.IsNil():
		return append(b, 0)
	case p.kind == reflect.Pointer:
		return p.elem.encode(append(b, 1), v.UnsafePointer(), depth)
	}
	b = binary.AppendUvarint(b, uint64(v.Len())+1)
	if p.kind == reflect.Slice {
		return p.elem.encodeEach(b, v.UnsafePointer(), v.Len(), depth)
	}
	eachEntry(p.typ, pointer.UnsafePointer(), func(key, elem unsafe.Pointer) bool {
		b = p.elem.encode(p.key.encode(b, key, depth), elem, depth)
		return true
	})
	return b
}

func (p *program) isByte() bool {
	return p.size == 1 && len(p.parts) == 1 && p.parts[0].kind == reflect.Uint8
}

func (p *program) encodeEach(b []byte, first unsafe.Pointer, n, depth int) []byte {
	if p.isByte() {
		return append(b, unsafe.Slice((*byte)(first), n)...)
	}
	for i := 0; i < n && len(p.parts) > 0; i++ {
		b = p.encode(b, unsafe.Add(first, uintptr(i)*p.size), depth)
	}
	return b
}

func appendText[S string | []byte](b []byte, text S) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// appendFloat leaves out the low bytes that are zero, as those of a round number
// are. It first says how many are left, unless all are and the first is no such count.
func appendFloat(b []byte, word uint64) []byte {
	n := 8 - bits.TrailingZeros64(word)/8
	if n < 8 || word>>56 <= 8 {
		b = append(b, byte(n))
	}
	b = binary.BigEndian.AppendUint64(b, word)
	return b[:len(b)-8+n]
}
