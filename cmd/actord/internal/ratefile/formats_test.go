package ratefile

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	twoSeries = `[{"metric": {"host": "a"}, "values": [[1710417600, "1"], [1710417660, "2"], [1710417720, "NaN"], [1710417780, "4"]]},
		{"metric": {"host": "b"}, "values": [[1710417600, "10"], [1710417660, "20"], [1710417780, "40"]]}]`
	asRows = "Series;Time;Value\na;2024-03-14 12:00;1\na;2024-03-14 12:01;2\nb;2024-03-14 12:00;1\nb;2024-03-14 12:01;20\n"
	locust = "Timestamp,User Count,Name,Requests/s,Failures/s\n1710417600,9,/a,1,0\n1710417600,9,Aggregated,3,5\n1710417660,9,Aggregated,4,6\n"
)

func logged(clocks ...string) (text string) {
	for _, clock := range clocks {
		text += `[::1] - - [14/Mar/2024:` + clock + `] "GET / HTTP/1.1" 200 5` + "\n"
	}
	return text
}

var formats = []struct {
	text string
	opts Options
	want string // the rates, and the time of the next
}{
	{twoSeries, Options{}, "[11 22 NaN 44] 2024-03-14 12:04"},
	{`{"status": "success", "data": {"result": ` + twoSeries + `}}`, Options{Series: "=b"}, "[10 20 NaN 40] 2024-03-14 12:04"},
	{asRows, Options{}, "[2 22] 2024-03-14 12:02"},
	{asRows, Options{Series: "a"}, "[1 2] 2024-03-14 12:02"},
	{locust, Options{}, "[3 4] 2024-03-14 12:02"},
	{locust, Options{Columns: map[string]string{"value": "failures/s"}}, "[5 6] 2024-03-14 12:02"},
	{logged("12:00:30 +0000", "12:03:00 +0000", "13:00:59 +0100"), Options{}, "[2 0 0 1] 2024-03-14 12:04"},
	{logged("12:00:30 +0000", "12:03:00 +0000"), Options{Slot: 2 * time.Minute}, "[1 1] 2024-03-14 12:04"},
	{"ds,y\n2023-11-01,1\n2023-12-01,2\n2024-02-01,3", Options{}, "[1 2 NaN 3] 2024-03-01 00:00"},
	{"date,sales\n2023-11-30,1\n2023-12-31,2\n2024-01-31,3", Options{}, "[1 2 3] 2024-02-29 00:00"},
	{"Month,Passengers\n1949-11,1\nDec 1949,2", Options{}, "[1 2] 1950-01-01 00:00"},
	{"quarter,value\n2023Q3,1\n2023-Q4,2\nQ1 2024,3", Options{}, "[1 2 3] 2024-04-01 00:00"},
}

func TestOtherFormats(t *testing.T) {
	for _, c := range formats {
		s, err := Read(strings.NewReader(c.text), c.opts)
		if got := fmt.Sprint(s.Rates, " ", s.Time(len(s.Rates)).Format("2006-01-02 15:04")); err != nil || got != c.want {
			t.Errorf("%q: got %s, %v; want %s", c.text, got, err, c.want)
		}
	}
}

func TestOtherFormatsAreRefusedWithTheCause(t *testing.T) {
	for want, text := range map[string]string{
		"the query failed":   `{"status": "error", "error": "no"}`,
		"query_range":        `{"data": {"result": [{"value": [1, "2"]}]}}`,
		"the limit for JSON": `{"a": ` + strings.Repeat("[", 2*MaxRows),
		"--column value=":    "time,a,b\n2024-01-01,1,2",
		"line 2 is longer":   logged("12:00:00 +0000") + strings.Repeat("x", 2<<20),
		"a stray time":       logged("12:00:00 +0000") + strings.Replace(logged("12:00:00 +0000"), "2024", "1999", 1),
	} {
		if _, err := Read(strings.NewReader(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzFormats(f *testing.F) {
	for _, c := range formats {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Read(bytes.NewReader(data), Options{})
		if err == nil && (s.Slot <= 0 || len(s.Rates) < 2 || len(s.Rates) > MaxRows+1 || !(s.Rates[0] >= 0)) {
			t.Errorf("%d rates in slots of %v", len(s.Rates), s.Slot)
		}
	})
}
