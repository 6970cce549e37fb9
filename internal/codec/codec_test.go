package codec

import (
	"bytes"
	"flag"
	"math"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

type base struct{ ID int64 }

type reading struct {
	base
	Name   string `json:"name"`
	Values []float64
	Tags   map[string]uint8
	Next   *int
	Raw    [3]byte
}

type sealed struct{ secret string }

func (s sealed) MarshalBinary() ([]byte, error) {
	if s.secret == "panic" {
		panic("no")
	}
	return []byte(s.secret), nil
}

func (s *sealed) UnmarshalBinary(b []byte) error { s.secret = string(b); return nil }

type oneWay struct{ N int }

func (oneWay) MarshalBinary() ([]byte, error) { return nil, nil }

type stamped struct {
	time.Time
	N int
}

type ownStamped struct {
	time.Time
	N int
}

func (*ownStamped) MarshalBinary() ([]byte, error) { return nil, nil }

type chain struct{ Next *chain }

func trip[T any](t rapid.TB, v T) T {
	data, err := Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	got, err := Unmarshal[T](data)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestValuesSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := reading{
			base:   base{rapid.Int64().Draw(t, "id")},
			Name:   string(rapid.SliceOf(rapid.Byte()).Draw(t, "name")),
			Values: rapid.SliceOf(rapid.Float64()).Draw(t, "values"),
			Tags:   rapid.MapOf(rapid.String(), rapid.Uint8()).Draw(t, "tags"),
			Next:   rapid.Ptr(rapid.Int(), true).Draw(t, "next"),
			Raw:    [3]byte{1, 2, 3},
		}
		if diff := cmp.Diff(want, trip(t, want), cmp.AllowUnexported(reading{})); diff != "" {
			t.Fatal(diff)
		}
	})
	at := time.Date(1969, 7, 20, 20, 17, 40, 123456789, time.FixedZone("", -6*3600))
	if got := trip(t, at); got.Format(time.RFC3339Nano) != at.Format(time.RFC3339Nano) {
		t.Errorf("time = %v, want %v", got, at)
	}
	if got := trip(t, []sealed{{"a"}}); got[0].secret != "a" {
		t.Errorf("own marshalling gave %v", got)
	}
	if got := trip(t, make([]int, 200_000)); len(got) != 200_000 {
		t.Errorf("a long slice came back with %d elements", len(got))
	}
}

func refusal[T any]() error { _, err := For[T](); return err }

func TestTypesThatWouldNotSurviveAreRefused(t *testing.T) {
	type hidden struct{ count int } //nolint:unused // seen by reflection
	type shadow struct {
		base
		ID int
	}
	for want, err := range map[string]error{
		".Items[].count is unexported": refusal[struct{ Items []hidden }](),
		".Fn is a func":                refusal[struct{ Fn func() }](),
		".C is a chan":                 refusal[struct{ C chan int }](),
		".Err is an interface":         refusal[struct{ Err error }](),
		"[key]":                        refusal[map[*int]int](),
		"no UnmarshalBinary":           refusal[oneWay](),
		"stamped.Time is embedded":     refusal[stamped](),
		`both travel as "ID"`:          refusal[shadow](),
		".N is tagged": refusal[struct {
			N int `json:"-"`
		}](),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
	for _, err := range []error{refusal[ownStamped](), refusal[map[netip.Addr]int](), refusal[chain](), refusal[struct {
		Fn func() `cbor:"-"`
	}]()} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestBadValuesAreErrors(t *testing.T) {
	loop := &chain{}
	loop.Next = loop
	if _, err := Marshal(loop); err == nil || !strings.Contains(err.Error(), "contains itself") {
		t.Errorf("a cycle gave %v", err)
	}
	buf := bytes.NewBufferString("kept")
	if err := (Codec[[]sealed]{}).Encode(buf, &[]sealed{{"a"}, {"panic"}}); err == nil || buf.String() != "kept" {
		t.Errorf("a panic gave %v and left %q", err, buf)
	}
	if _, err := Unmarshal[[]int]([]byte{0x9a, 0x7f, 0xff, 0xff, 0xff}); err == nil {
		t.Error("a length with nothing behind it was accepted")
	}
}

// Nodes of different versions route by these values, so they must never change.
func TestHashIsFixed(t *testing.T) {
	type id string
	type cell struct {
		x, y int16
		At   time.Time
	}
	got := []uint64{Hasher[int]()(0), Hasher[string]()("bus"), Hasher[cell]()(cell{1, -2, time.Unix(5, 0)})}
	if want := []uint64{0xe220a8397b1dcdaf, 0x3fe038b31e797bc6, 0x2d49a2465999a8e3}; !cmp.Equal(got, want) {
		t.Errorf("hashes = %#x, want %#x", got, want)
	}
	if Hasher[id]()("bus") != got[1] || Hasher[any]()("bus") != got[1] {
		t.Error("the fast path and the general one disagree")
	}
	if hash := Hasher[float64](); hash(0) != hash(math.Copysign(0, -1)) {
		t.Error("0 and -0 are equal keys but hash apart")
	}
}

func TestHashSpreadsStridedKeys(t *testing.T) {
	var replicas [4]int
	hash := Hasher[int]()
	for k := range 4000 {
		replicas[hash(k*1024)%4]++
	}
	for _, n := range replicas {
		if n < 900 || n > 1100 {
			t.Fatalf("keys a replica = %v", replicas)
		}
	}
}

func TestShapeSeesInsideNamedTypes(t *testing.T) {
	a := func() string { type v struct{ N int }; return Shape[[]v]() }()
	b := func() string { type v struct{ N string }; return Shape[[]v]() }()
	short := func() string { type id [8]byte; return Shape[id]() }()
	long := func() string { type id [16]byte; return Shape[id]() }()
	if a == b || short == long {
		t.Errorf("shapes are %s and %s, and %s and %s", a, b, short, long)
	}
}
