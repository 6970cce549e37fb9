package table

import (
	"math"
	"testing"
	"time"
)

func TestLayout(t *testing.T) {
	table := New("flow", "cost", "note")
	table.Add("警報", "12345", "")
	table.Add("\x1b[2J", "1", "x")
	want := "" +
		"flow        cost  note\n" +
		"警報       12345\n" +
		"\"\\x1b[2J\"      1     x\n"
	if got := table.String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestFormats(t *testing.T) {
	for _, test := range [][2]string{
		{Number(0.0123456), "0.01235"},
		{Number(17362.4), "17,362"},
		{Number(1.094e6), "1.094e+06"},
		{Number(math.NaN()), "-"},
		{Count(-123456), "-123,456"},
		{Count(1234567), "1,234,567"},
		{Percent(0.99999), "99.9%"},
		{Percent(1), "100.0%"},
		{Duration(1234567 * time.Nanosecond), "1.23ms"},
		{Duration(808500 * time.Microsecond), "809ms"},
		{Duration(90400 * time.Millisecond), "1m30s"},
	} {
		if test[0] != test[1] {
			t.Errorf("got %q, want %q", test[0], test[1])
		}
	}
}
