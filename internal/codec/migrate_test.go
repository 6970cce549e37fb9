package codec

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

type (
	cents  struct{ Cents int }
	amount struct{ Text string }
	// envelope stands for one of the runtime's wrappers.
	envelope[T any] struct {
		Value T
		Empty bool
	}
	ledger[T any] struct {
		Owner    string
		From, To T
		ByDay    map[int][]*T
		Next     *ledger[T]
	}
)

func migration[Old, New any](convert func(Old) (New, error)) Migration {
	return Migration{reflect.TypeFor[Old](), reflect.TypeFor[New](), func(from, to any) (err error) {
		*to.(*New), err = convert(*from.(*Old))
		return err
	}}
}

var centsToAmount = migration(func(c cents) (amount, error) { return amount{strconv.Itoa(c.Cents)}, nil })

// upgraded returns the losses as its error.
func upgraded[New, Old any](old Old, forget []string, migrations ...Migration) (v New, err error) {
	u, losses := SchemaOf(reflect.TypeFor[Old]()).UpgradeTo(reflect.TypeFor[New](), Rules{
		Migrations: migrations,
		Forgets:    func(field string) bool { return slices.Contains(forget, field) },
		IsWrapper:  func(t reflect.Type) bool { return strings.HasPrefix(t.Name(), "envelope") },
		Vacant: func(holder reflect.Value, field string) bool {
			empty := holder.Elem().FieldByName("Empty")
			return field == "Value" && empty.IsValid() && empty.Bool()
		},
	})
	if len(losses) > 0 {
		return v, errors.New(fmt.Sprint(losses))
	}
	err = u.Decode(must(Marshal(old)), &v)
	return v, err
}

func TestAMigrationAppliesAtAnyDepth(t *testing.T) {
	old := envelope[ledger[cents]]{Value: ledger[cents]{"ann", cents{1}, cents{}, map[int][]*cents{5: {nil, {2}}}, &ledger[cents]{To: cents{3}}}}
	want := ledger[amount]{"ann", amount{"1"}, amount{"0"}, map[int][]*amount{5: {nil, {"2"}}}, &ledger[amount]{From: amount{"0"}, To: amount{"3"}}}
	got, err := upgraded[envelope[ledger[amount]]](old, nil, centsToAmount)
	if err != nil || !reflect.DeepEqual(got.Value, want) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestAMigrationIsNotGivenAVacantField(t *testing.T) {
	got, err := upgraded[[]envelope[ledger[amount]]]([]envelope[ledger[cents]]{{Empty: true}, {}}, nil, centsToAmount)
	if err != nil || got[0].Value.From.Text != "" || got[1].Value.From.Text != "0" {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestAMigrationIsGivenValuesThatShareParts(t *testing.T) {
	type (
		before struct{ A, B *int }
		after  struct {
			Sum    int
			Shared bool
		}
	)
	n := new(21)
	shared := &before{n, n}
	got, err := upgraded[[]*after]([]*before{shared, shared}, nil, migration(func(b before) (after, error) { return after{*b.A + *b.B, b.A == b.B}, nil }))
	if err != nil || *got[0] != (after{42, true}) || got[0] != got[1] {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestEachLossIsNamedByTheUsersFields(t *testing.T) {
	type retyped struct {
		Owner    []byte
		From, To struct{}
	}
	old := envelope[ledger[cents]]{Value: ledger[cents]{Owner: "ann", From: cents{1}}}
	all := []string{"Owner", "From.Cents", "To.Cents", "ByDay", "Next"}
	for i, field := range all {
		_, err := upgraded[envelope[retyped]](old, slices.Delete(slices.Clone(all), i, i+1))
		if err == nil || strings.Count(err.Error(), "the field") != 1 || !strings.Contains(err.Error(), "the field "+field+" ") {
			t.Errorf("with all but %s forgotten: %v", field, err)
		}
	}
	if got, err := upgraded[envelope[retyped]](old, all); err != nil || got.Value.Owner != nil {
		t.Errorf("%+v, %v", got, err)
	}
	for want, err := range map[string]error{
		"[the type of its values was int, and is now string]": errorOf(upgraded[envelope[string]](envelope[int]{}, []string{""})),
		"those have changed": errorOf(upgraded[map[amount]int](map[cents]int{}, nil, centsToAmount)),
		"migrating codec.cents: panic: boom": errorOf(upgraded[envelope[amount]](envelope[cents]{}, nil,
			migration(func(cents) (amount, error) { panic("boom") }))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error should say %q, and is: %v", want, err)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestAMigrationFromAWiderTypeIsUsedOnlyWhereDataWouldBeLost(t *testing.T) {
	type wider struct{ Cents, Tax int }
	got, err := upgraded[amount](cents{5}, nil, migration(func(w wider) (amount, error) { return amount{fmt.Sprint(w)}, nil }))
	if err != nil || got.Text != "{5 0}" {
		t.Errorf("%+v, %v", got, err)
	}
	type widest struct{ Cents, Tax, Tip int }
	kept, err := upgraded[widest](cents{5}, nil, migration(func(wider) (widest, error) { return widest{}, errors.New("not wanted") }))
	if err != nil || kept.Cents != 5 {
		t.Errorf("%+v, %v", kept, err)
	}
}
