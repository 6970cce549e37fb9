package codec

import (
	"fmt"
	"math"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var leaves = []any{
	false, 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
	float32(0), 0.0, complex64(0), 0i, "", time.Time{}, time.Second, struct{}{},
}

func drawType(t *rapid.T, depth int) reflect.Type {
	leaf := reflect.TypeOf(rapid.SampledFrom(leaves).Draw(t, "leaf"))
	switch rapid.IntRange(0, 6*min(depth, 1)).Draw(t, "kind") {
	case 0:
		return leaf
	case 1:
		return reflect.PointerTo(drawType(t, depth-1))
	case 2:
		return reflect.SliceOf(drawType(t, depth-1))
	case 3:
		return reflect.ArrayOf(rapid.IntRange(0, 2).Draw(t, "length"), drawType(t, depth-1))
	case 4:
		return reflect.MapOf(reflect.TypeOf(rapid.SampledFrom([]any{"", 0, [2]bool{}, struct{}{}}).Draw(t, "key")), drawType(t, depth-1))
	}
	tags := []reflect.StructTag{``, `json:",omitempty"`, `json:"x,omitzero"`, `json:"x,string"`, `cbor:"1,keyasint,omitempty"`, `json:"-" cbor:"x"`}
	var fields []reflect.StructField
	for i, tag := range rapid.SliceOfN(rapid.SampledFrom(tags), 1, 3).Draw(t, "tags") {
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", i), Type: drawType(t, depth-1), Tag: tag})
	}
	return reflect.StructOf(fields)
}

func drawFloat(t *rapid.T) float64 {
	return rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1)})).Draw(t, "float")
}

// fill leaves a part zero as often as not, since that is where encodings blur.
func fill(t *rapid.T, v reflect.Value) {
	switch kind := v.Kind(); {
	case rapid.Bool().Draw(t, "zero"):
	case isTime(v.Type()):
		zones := []*time.Location{time.UTC, time.Local, time.FixedZone("MMT", -2670), time.FixedZone("", 19800), time.FixedZone("Nowhere/Known", -1)}
		at := time.Unix(rapid.Int64Range(-1<<50, 1<<50).Draw(t, "second"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanosecond"))
		v.Set(reflect.ValueOf(at.In(rapid.SampledFrom(zones).Draw(t, "zone"))))
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, "int"))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, "uint"))
	case v.CanFloat():
		v.SetFloat(drawFloat(t))
	case v.CanComplex():
		v.SetComplex(complex(drawFloat(t), drawFloat(t)))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem())
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range rapid.IntRange(0, 2).Draw(t, "entries") {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key)
			fill(t, elem)
			v.SetMapIndex(key, elem)
		}
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field)
		}
	default:
		if n := rapid.IntRange(0, 2).Draw(t, "elements"); kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for _, elem := range v.Seq2() {
			fill(t, elem)
		}
	}
}

// spell prints all that a program could notice of a value.
func spell(v reflect.Value) string {
	var parts []string
	switch kind := v.Kind(); {
	case isTime(v.Type()):
		at := v.Interface().(time.Time)
		name, offset := at.Zone()
		return fmt.Sprint(at.Unix(), at.Nanosecond(), name, offset, at.Location(), reflect.ValueOf(at).IsZero())
	case (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
		return "nil"
	case kind == reflect.Pointer:
		return "&" + spell(v.Elem())
	case kind == reflect.Map:
		entries := map[string]string{}
		for key, elem := range v.Seq2() {
			entries[spell(key)] = spell(elem)
		}
		return fmt.Sprint(entries)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			parts = append(parts, spell(field))
		}
	case kind == reflect.Slice, kind == reflect.Array:
		for _, elem := range v.Seq2() {
			parts = append(parts, spell(elem))
		}
	default:
		return fmt.Sprintf("%#v", v)
	}
	return fmt.Sprint(parts)
}

func TestEveryAcceptedTypeArrivesUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			typ := drawType(t, 3)
			sent, got := reflect.New(typ), reflect.New(typ)
			fill(t, sent.Elem())
			p := must(programOf(typ))
			r := reader{rest: p.encode(nil, sent.UnsafePointer(), 0)}
			if p.decode(&r, got.UnsafePointer(), 0); spell(got) != spell(sent) || len(r.rest) > 0 {
				t.Fatalf("a %v left as %s, and arrived as %s with %d bytes over", typ, spell(sent), spell(got), len(r.rest))
			}
		}
	})
}
