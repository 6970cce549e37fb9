package codec

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// maxDepth is how deeply a value of a recursive type may nest.
const maxDepth = 10_000

var (
	encoding = must(cbor.EncOptions{
		Time:       cbor.TimeRFC3339Nano, // the default drops fractions of a second
		NaNConvert: cbor.NaNConvertNone,
		InfConvert: cbor.InfConvertNone,
	}.UserBufferEncMode())

	// The decoder checks a length against the bytes present before it
	// allocates, so the size of a record is the only limit needed.
	decoding = must(cbor.DecOptions{
		MaxNestedLevels:   math.MaxUint16,
		MaxArrayElements:  math.MaxInt32,
		MaxMapPairs:       math.MaxInt32,
		UTF8:              cbor.UTF8DecodeInvalid, // a Go string holds any bytes
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
	}.DecMode())
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A Codec encodes and decodes values of one type. It is safe for concurrent use.
type Codec[T any] struct {
	recursive bool
}

// For returns the codec of T, or an error naming the part of T that would not
// survive the trip.
func For[T any]() (Codec[T], error) {
	c := checker{open: map[reflect.Type]bool{}}
	t := reflect.TypeFor[T]()
	err := c.check(t, t.String())
	return Codec[T]{recursive: c.recursive}, err
}

// Encode appends *v to buf. After an error, buf is as it was.
func (c Codec[T]) Encode(buf *bytes.Buffer, v *T) (err error) {
	// The encoder would follow a cycle until the stack overflows, which no
	// recover catches.
	if c.recursive && tooDeep(reflect.ValueOf(v), maxDepth) {
		return fmt.Errorf("encoding %T: it contains itself, or nests more than %d deep", *v, maxDepth)
	}
	start := buf.Len()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		if err != nil {
			buf.Truncate(start)
			err = fmt.Errorf("encoding %T: %w", *v, err)
		}
	}()
	return encoding.MarshalToBuffer(v, buf)
}

// Decode reads one value from the front of data into *v, which must be zero,
// and returns the bytes after it.
func (Codec[T]) Decode(data []byte, v *T) (rest []byte, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		if err != nil {
			err = fmt.Errorf("decoding %T: %w", *v, err)
		}
	}()
	return decoding.UnmarshalFirst(data, v)
}

// Marshal encodes one value, after checking its type as [For] does.
func Marshal[T any](v T) ([]byte, error) {
	c, err := cached[T]()
	if err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	err = c.Encode(&buf, &v)
	return buf.Bytes(), err
}

// Unmarshal decodes what [Marshal] returned.
func Unmarshal[T any](data []byte) (T, error) {
	var v T
	rest, err := Codec[T]{}.Decode(data, &v)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("decoding %T: %d bytes left over", v, len(rest))
	}
	return v, err
}

var checked sync.Map // of reflect.Type to the Codec of that type

func cached[T any]() (Codec[T], error) {
	if c, ok := checked.Load(reflect.TypeFor[T]()); ok {
		return c.(Codec[T]), nil
	}
	c, err := For[T]()
	if err == nil {
		checked.Store(reflect.TypeFor[T](), c)
	}
	return c, err
}

func tooDeep(v reflect.Value, room int) bool {
	if room < 0 {
		return true
	}
	if marshalsItself(v.Type()) {
		return false
	}
	switch v.Kind() {
	case reflect.Pointer:
		return !v.IsNil() && tooDeep(v.Elem(), room-1)
	case reflect.Struct:
		for i := range v.NumField() {
			if !leftOut(v.Type().Field(i)) && tooDeep(v.Field(i), room) {
				return true
			}
		}
	case reflect.Slice, reflect.Array:
		if scalar(v.Type().Elem().Kind()) {
			return false
		}
		for i := range v.Len() {
			if tooDeep(v.Index(i), room-1) {
				return true
			}
		}
	case reflect.Map:
		for entries := v.MapRange(); entries.Next(); {
			if tooDeep(entries.Value(), room-1) {
				return true
			}
		}
	}
	return false
}
