package codec

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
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
			if err := decodeAs(s, data, got.Interface()); err != nil || spell(got) != spell(sent) || !s.Same(SchemaOf(typ)) {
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

// decodeAs reads a stored value into a type that may lack some of its fields.
func decodeAs(s *Schema, data []byte, pointer any) error {
	return (&Upgrade{stored: s}).Decode(data, pointer)
}

func TestFieldsMayComeGoAndMove(t *testing.T) {
	got := must(upgraded[newTree](oldTree{map[string][]float64{"a": {1}}, "root", []*oldTree{nil, {Name: "leaf", Size: 2}}, 1}, []string{"Gone", "Below.Gone"}))
	if want := (newTree{Size: 1, Name: "root", Below: []*newTree{nil, {Size: 2, Name: "leaf"}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestOtherChangesAreNamed(t *testing.T) {
	rules := Rules{Forgets: func(string) bool { return false }, IsWrapper: func(reflect.Type) bool { return false }}
	for want, types := range map[string][2]any{
		"values was int, and is now string":         {0, ""},
		"N was int, and is now float64":             {[]struct{ N int }{}, []struct{ N float64 }{}},
		"values was [8]uint8, and is now [16]uint8": {[8]byte{}, [16]byte{}},
		"keys of int, and those have changed":       {map[int]int{}, map[string]int{}},
		"A has been removed":                        {struct{ A int }{}, struct{ B int }{}},
		"values was sealed, and is now []uint8":     {sealed{}, []byte{}},
		"values was *int64, and is now int":         {new(int), 0},
		"Below was oldTree, and is now st":          {oldTree{}, struct{ Below []*string }{}},
	} {
		old, next := stored(reflect.TypeOf(types[0])), reflect.TypeOf(types[1])
		if _, losses := old.UpgradeTo(next, rules); !strings.Contains(fmt.Sprint(losses), want) || old.Same(SchemaOf(next)) {
			t.Errorf("got %v, want %s", losses, want)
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
