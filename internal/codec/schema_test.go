package codec

import (
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// stored returns a type's schema as it is after being written and read.
func stored(t reflect.Type) *Schema {
	s := new(Schema)
	must(0, json.Unmarshal(must(json.Marshal(SchemaOf(t))), s))
	must(0, s.Resolve())
	return s
}

func TestAStoredSchemaReadsEveryValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			typ := drawType(t, 3)
			sent, got, s := reflect.New(typ), reflect.New(typ), stored(typ)
			fill(t, sent.Elem())
			data := must(programOf(typ)).encode(nil, sent.UnsafePointer(), 0)
			if err := s.Decode(data, got.Interface()); err != nil || spell(got) != spell(sent) || !s.Same(SchemaOf(typ)) {
				t.Fatalf("a %v was %s, and is %s: %v", typ, spell(sent), spell(got), err)
			}
			if text, rest, err := s.AppendJSON(nil, data); err != nil || len(rest) > 0 || !json.Valid(text) {
				t.Fatalf("%s prints as %s, with %d bytes over: %v", spell(sent), text, len(rest), err)
			}
		}
	})
}

type oldTree struct {
	Gone  map[string][]float64
	Name  string
	Below []*oldTree
	Size  int
}

type newTree struct {
	Size  int64
	Added time.Time
	Below []*newTree
	Name  string
}

func TestFieldsMayComeGoAndMove(t *testing.T) {
	old := stored(reflect.TypeFor[oldTree]())
	removed, err := old.Becomes(SchemaOf(reflect.TypeFor[newTree]()))
	if err != nil || !slices.Equal(removed, []string{"its value.Gone"}) {
		t.Fatalf("got %q, %v", removed, err)
	}
	var got newTree
	must(0, old.Decode(must(Marshal(oldTree{map[string][]float64{"a": {1}}, "root", []*oldTree{nil, {Name: "leaf", Size: 2}}, 1})), &got))
	if want := (newTree{Size: 1, Name: "root", Below: []*newTree{nil, {Size: 2, Name: "leaf"}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestOtherChangesAreNamed(t *testing.T) {
	for want, types := range map[string][2]any{
		"its value was int, and is now string":           {0, ""},
		"its value[].N was int, and is now float64":      {[]struct{ N int }{}, []struct{ N float64 }{}},
		"its value was [8]uint8, and is now [16]uint8":   {[8]byte{}, [16]byte{}},
		"the keys of its value have changed":             {map[int]int{}, map[string]int{}},
		"its value has none of the fields that it had":   {struct{ A int }{}, struct{ B int }{}},
		"its value was sealed, and is now []uint8":       {sealed{}, []byte{}},
		"its value was *int64, and is now int":           {new(int), 0},
		"its value.Below[][] was oldTree, and is now st": {oldTree{}, struct{ Below []*string }{}},
	} {
		old, next := stored(reflect.TypeOf(types[0])), SchemaOf(reflect.TypeOf(types[1]))
		if _, err := old.Becomes(next); err == nil || !strings.Contains(err.Error(), want) || old.Same(next) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestJSONIsPlainAndSafeForATerminal(t *testing.T) {
	v := struct {
		Text  string
		Sum   float64
		Odd   float32
		At    time.Time
		Bytes []byte
		Big   *big.Int
		ByID  map[int]bool
	}{"é\"\x1b\u009b\u202e", 1250000.5, float32(math.Inf(1)), time.Unix(0, 0).UTC(), []byte("hi"), big.NewInt(-7), map[int]bool{3: true}}
	got, _, err := stored(reflect.TypeOf(v)).AppendJSON(nil, must(Marshal(v)))
	want := `{"Text":"é\"\u001b\u009b\u202e","Sum":1250000.5,"Odd":"+Inf","At":"1970-01-01T00:00:00Z","Bytes":"aGk=","Big":-7,"ByID":[[3,true]]}`
	if string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
