package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"
)

type celsius float64

type stop struct {
	Metres int
	Heats  [2][2]float64
	Route  *route
}

// route has each way in which one part of a value can refer to another.
type route struct {
	Name        string
	Own         stop
	Stops, Part []stop
	Current     *stop
	Pair        *[2]stop
	Metres      *int
	Heats       []float64
	Heat        *celsius
	ByName      map[string]*stop
	Index       map[string]*stop
	Next        *route
	List        *[]stop
	Nothing     *struct{}
}

// tangle returns routes that refer to each other's parts at random.
func tangle(random *rand.Rand) *route {
	routes := make([]*route, 1+random.IntN(3))
	for i := range routes {
		routes[i] = &route{Name: fmt.Sprint(i), Own: stop{Metres: -i}}
	}
	anyRoute := func() *route { return routes[random.IntN(len(routes))] }
	stops, maps := make([]stop, 8), []map[string]*stop{nil, {}, {}}
	anyStop := func() *stop {
		if random.IntN(3) == 0 {
			return &anyRoute().Own
		}
		return &stops[random.IntN(len(stops))]
	}
	someStops := func() []stop {
		from := random.IntN(len(stops))
		return stops[from : from+random.IntN(len(stops)-from+1)]
	}
	for i := range stops {
		stops[i] = stop{Metres: i, Heats: [2][2]float64{{random.Float64(), 1}, {2, random.Float64()}}}
	}
	for range random.IntN(16) {
		switch r := anyRoute(); random.IntN(14) {
		case 0:
			r.Stops = someStops()
		case 1:
			r.Part = someStops()
		case 2:
			r.Current = anyStop()
		case 3:
			r.Pair = (*[2]stop)(stops[random.IntN(len(stops)-1):])
		case 4:
			r.Metres = &anyStop().Metres
		case 5:
			r.Heats = anyStop().Heats[random.IntN(2)][random.IntN(2):]
		case 6:
			r.Heat = (*celsius)(&anyStop().Heats[random.IntN(2)][random.IntN(2)])
		case 7:
			r.ByName = maps[random.IntN(3)]
		case 8:
			r.Index = maps[random.IntN(3)]
		case 9:
			maps[1+random.IntN(2)][fmt.Sprint(random.IntN(2))] = anyStop()
		case 10:
			r.Next = anyRoute()
		case 11:
			r.List = &anyRoute().Stops
		case 12:
			anyStop().Route = anyRoute()
		default:
			r.Nothing = new(struct{})
		}
	}
	return routes[0]
}

// sharing prints a value, and for each number or map in it, which of those before it is in the same place.
func sharing(root any) string {
	var text strings.Builder
	places := map[unsafe.Pointer]int{}
	place := func(at unsafe.Pointer) (isNew bool) {
		_, seen := places[at]
		if !seen {
			places[at] = len(places)
		}
		fmt.Fprintf(&text, "@%d", places[at])
		return !seen
	}
	var walk func(v reflect.Value)
	walk = func(v reflect.Value) {
		switch kind := v.Kind(); {
		case isReference(kind) && v.IsNil():
			text.WriteString(" nil")
		case kind == reflect.Pointer:
			walk(v.Elem())
		case kind == reflect.Map:
			if place(v.UnsafePointer()) {
				for _, key := range slices.SortedFunc(slices.Values(v.MapKeys()), func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) }) {
					text.WriteString(key.String())
					walk(v.MapIndex(key))
				}
			}
		case kind == reflect.Struct:
			if v.Type() == reflect.TypeFor[route]() && !place(unsafe.Add(v.Addr().UnsafePointer(), 1)) {
				return
			}
			for _, f := range v.Fields() {
				walk(f)
			}
		case kind == reflect.Slice || kind == reflect.Array:
			fmt.Fprint(&text, " [", v.Len())
			for _, elem := range v.Seq2() {
				walk(elem)
			}
		default:
			fmt.Fprint(&text, " ", v)
			place(v.Addr().UnsafePointer())
		}
	}
	walk(reflect.ValueOf(root))
	return text.String()
}

func TestWhatIsSharedStaysShared(t *testing.T) {
	c, schema, graphs := must(For[route]()), stored(reflect.TypeFor[route]()), 0
	for seed := range uint64(1000) {
		sent := tangle(rand.New(rand.NewPCG(seed, 1)))
		data := must(c.Append(nil, sent))
		var got, gotBySchema route
		if rest := must(c.Decode(append(data, 7), &got)); len(rest) != 1 {
			t.Fatalf("seed %d: %d bytes are left", seed, len(rest))
		}
		must(0, decodeAs(schema, data, &gotBySchema))
		if want := sharing(sent); sharing(&got) != want || sharing(&gotBySchema) != want {
			t.Fatalf("seed %d: sent\n%s\ngot\n%s\nand\n%s", seed, want, sharing(&got), sharing(&gotBySchema))
		}
		text, rest, err := schema.AppendJSON(nil, data)
		if err != nil || len(rest) > 0 || !json.Valid(text) {
			t.Fatalf("seed %d prints as %s: %v", seed, text, err)
		}
		if bytes.HasPrefix(text, []byte(`{"blocks"`)) {
			graphs++
		} else if !bytes.Equal(data[:4], c.program.encode(nil, unsafe.Pointer(sent), 0)[:4]) {
			t.Fatalf("seed %d: a tree has another encoding", seed)
		}
	}
	if graphs < 300 || graphs > 900 {
		t.Errorf("%d were graphs", graphs)
	}
}

func TestDamagedGraphsAreErrors(t *testing.T) {
	random, schema := rand.New(rand.NewPCG(1, 2)), stored(reflect.TypeFor[route]())
	for range 3000 {
		data := must(must(For[route]()).Append(nil, tangle(random)))
		data[random.IntN(len(data))] = byte(random.IntN(12))
		_, decodeErr := Unmarshal[route](data)
		_, _, printErr := schema.AppendJSON(nil, data)
		if text := fmt.Sprint(decodeErr, printErr); strings.Contains(text, "runtime error") {
			t.Fatalf("%x: %s", data, text)
		}
	}
}

type leg struct{ Metres int }

type car struct {
	Legs    []*leg
	Current *leg
}

func TestATreeKeepsItsEncoding(t *testing.T) {
	if got := must(Marshal(car{[]*leg{{1}, nil}, &leg{1}})); !bytes.Equal(got, []byte{3, 1, 2, 0, 1, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestAGraphIsPrinted(t *testing.T) {
	v := &struct {
		Legs   []leg
		Metres *int
	}{Legs: []leg{{1}, {2}}}
	v.Metres = &v.Legs[1].Metres
	got, _, err := stored(reflect.TypeOf(*v)).AppendJSON(nil, must(Marshal(*v)))
	want := `{"blocks":[[{"Legs":{"block":1,"path":[0],"length":2},"Metres":{"block":1,"path":[1,"Metres",0]}}],[{"Metres":1},{"Metres":2}]]}`
	if string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSharingOutlastsChangesOfFields(t *testing.T) {
	type oldCar struct {
		Metres      *int
		Spare, Legs []leg
		Current     *leg
	}
	type newLeg struct {
		Note   string
		Metres int
	}
	old := oldCar{Legs: []leg{{1}, {2}}}
	old.Metres, old.Spare, old.Current = &old.Legs[1].Metres, old.Legs[:1], &old.Legs[1]
	schema, data := stored(reflect.TypeFor[oldCar]()), must(Marshal(old))

	var got struct {
		Current *newLeg
		Legs    []newLeg
		Metres  *int
	}
	must(0, decodeAs(schema, data, &got))
	if got.Current != &got.Legs[1] || got.Metres != &got.Current.Metres || *got.Metres != 2 {
		t.Errorf("got %+v", got)
	}
	var orphan struct{ Metres *int }
	if err := decodeAs(schema, data, &orphan); err == nil || !strings.Contains(err.Error(), "flow.Migrate") {
		t.Errorf("a pointer into what has been removed gave %v", err)
	}
}

func TestAMigrationReachesASharedPartWhoseTypeIsAlsoKept(t *testing.T) {
	type before struct {
		First leg
		A, B  *leg
	}
	type kilometres struct{ Metres float64 }
	type after struct {
		First leg
		A, B  *kilometres
	}
	shared := &leg{1500}
	got, err := upgraded[after](before{leg{1}, shared, shared}, nil, migration(func(l leg) (kilometres, error) { return kilometres{float64(l.Metres) / 1000}, nil }))
	if err != nil || got.First.Metres != 1 || got.A != got.B || got.A.Metres != 1.5 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestLongListsAndWideDiamondsTakeLinearSpace(t *testing.T) {
	var list *chain
	for range 3 * maxDepth {
		list = &chain{list}
	}
	length := 0
	for l := trip(t, list); l != nil; l = l.Next {
		length++
	}
	type diamond struct{ Left, Right *diamond }
	var top *diamond
	for range 100 {
		top = &diamond{top, top}
	}
	if got := trip(t, top); length != 3*maxDepth || got.Left != got.Right || len(must(Marshal(top))) > 2000 {
		t.Errorf("the list has %d links, and the diamonds take %d bytes", length, len(must(Marshal(top))))
	}
}

func TestASharedSliceKeepsRoomToGrowInPlace(t *testing.T) {
	v := struct {
		Legs  []leg
		First *leg
	}{Legs: make([]leg, 1, 10)}
	v.First = &v.Legs[0]
	got := trip(t, v)
	if got.Legs = append(got.Legs, leg{}); got.First != &got.Legs[0] || cap(got.Legs) != 10 {
		t.Errorf("its capacity is %d", cap(got.Legs))
	}
}

func TestPointersIntoAFieldThatIsLeftOutShareACopy(t *testing.T) {
	type hiding struct {
		Hidden leg `cbor:"-"`
		A, B   *leg
	}
	c, v := must(For[hiding]()), &hiding{Hidden: leg{5}}
	v.A, v.B = &v.Hidden, &v.Hidden
	var got hiding
	must(c.Decode(must(c.Append(nil, v)), &got))
	if got.A != got.B || got.A.Metres != 5 || got.Hidden.Metres != 0 {
		t.Errorf("got %+v", got)
	}
}

type folded string

func (f folded) MarshalBinary() ([]byte, error)  { return []byte(strings.ToLower(string(f))), nil }
func (f *folded) UnmarshalBinary(b []byte) error { *f = folded(b); return nil }

func checkMapKeys[T any](v T) error { return must(For[T]()).CheckMapKeys(&v) }

func TestKeysThatWouldNotBeThemselvesAreRefused(t *testing.T) {
	type account struct {
		Bank   string
		Number int `cbor:"-"`
	}
	storedKey := func(key folded) error {
		return CheckStoredKey(must(For[folded]()), KeysOf[folded](), &key, must(Marshal(key)))
	}
	noon := time.Unix(43200, 0)
	for want, err := range map[string]error{
		"account.Number is":          CheckKey(reflect.TypeFor[account]()),
		"[][key][].Number is":        refusal[[]map[[1]account]int](),
		"have them keep all":         storedKey("Ann"),
		"map[codec.folded]int has a": checkMapKeys([]map[folded]int{{"Ann": 1}}),
		"use t.UTC()":                checkMapKeys(map[time.Time]int{noon.In(time.FixedZone("Mine", 60)): 1}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
	for _, err := range []error{storedKey("ann"), CheckKey(reflect.TypeFor[sealed]()), checkMapKeys(map[time.Time]int{noon: 1, noon.UTC(): 2})} {
		if err != nil {
			t.Error(err)
		}
	}
}
