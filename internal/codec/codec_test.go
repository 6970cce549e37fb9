package codec

import (
	"flag"
	"math/big"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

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
	want := reading{base{-7}, "a\xffb", []float64{1.5}, map[string]uint8{}, new(0), [3]byte{1, 2, 3}}
	if diff := cmp.Diff(want, trip(t, want), cmp.AllowUnexported(reading{})); diff != "" {
		t.Error(diff)
	}
	if got := trip(t, []sealed{{"a"}}); got[0].secret != "a" {
		t.Errorf("own marshalling gave %v", got)
	}
	if want := (stamped{time.Unix(5, 0).UTC(), 3}); trip(t, want) != want {
		t.Error("an embedded field's marshaller stood for the whole")
	}
	if got := trip(t, big.NewInt(-12)); got.Int64() != -12 {
		t.Errorf("a big.Int came back as %v", got)
	}
	if got := trip(t, make([]struct{}, 200_000)); len(got) != 200_000 {
		t.Errorf("a long slice came back with %d elements", len(got))
	}
}

func TestATimeKeepsTheRulesOfItsLocation(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for location, want := range map[*time.Location]string{berlin: "CEST", time.FixedZone("CET", 3600): "CET"} {
		if got, _ := trip(t, time.Date(2025, 1, 1, 0, 0, 0, 0, location)).AddDate(0, 6, 0).Zone(); got != want {
			t.Errorf("summer in %v is %s, want %s", location, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	type all struct {
		Reading reading
		At      time.Time
		Chain   *chain
		Big     big.Int
		Flags   map[int16][]bool
	}
	f.Add(must(Marshal(all{Chain: &chain{}, Flags: map[int16][]bool{1: {true}}})))
	loop := &chain{}
	loop.Next = loop
	f.Add(must(Marshal(all{Chain: loop, Flags: map[int16][]bool{1: {true}}})))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Unmarshal[all](data); err != nil && strings.Contains(err.Error(), "panic") {
			t.Fatal(err)
		}
	})
}

func refusal[T any]() error { _, err := For[T](); return err }

func TestTypesThatWouldNotSurviveAreRefused(t *testing.T) {
	type hidden struct{ count int } //nolint:unused // seen by reflection
	for want, err := range map[string]error{
		".Items[].count is unexported": refusal[struct{ Items []hidden }](),
		".Fn is a func":                refusal[struct{ Fn func() }](),
		".C is a chan":                 refusal[struct{ C chan int }](),
		".Err is an interface":         refusal[struct{ Err error }](),
		"[key]":                        refusal[map[*int]int](),
		"no UnmarshalBinary":           refusal[oneWay](),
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
	if _, err := Marshal([]sealed{{"a"}, {"panic"}}); err == nil || !strings.Contains(err.Error(), "panic: no") {
		t.Errorf("a panic gave %v", err)
	}
	if _, err := Unmarshal[[]int]([]byte{0xff, 0xff, 0xff, 0x7f}); err == nil {
		t.Error("a length with nothing behind it was accepted")
	}
}
