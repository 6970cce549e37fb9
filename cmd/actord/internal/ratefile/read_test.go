package ratefile

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func mustRead(t *testing.T, text string, opts Options) Series {
	t.Helper()
	s, err := Read(strings.NewReader(text), opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func summary(s Series) string { return fmt.Sprint(s.Start.UTC(), s.Slot, s.Rates) }

// lines has two days of half hours, with times spelled by format.
func lines(start time.Time, separator string, format func(time.Time) string) []string {
	var out []string
	for i := range 96 {
		out = append(out, fmt.Sprint(format(start.Add(time.Duration(i)*30*time.Minute)), separator, 100+i))
	}
	return out
}

func file(header string, rows []string) string {
	return header + "\n" + strings.Join(rows, "\n") + "\n"
}

func spelled(zone *time.Location, layout string) func(time.Time) string {
	return func(t time.Time) string { return t.In(zone).Format(layout) }
}

func TestFilesAsPeopleSaveThemGiveTheSameSeries(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	// Summer time begins within the first series, and ends within the second.
	for _, start := range []time.Time{time.Date(2024, 3, 30, 0, 0, 0, 0, time.UTC), time.Date(2024, 10, 26, 0, 0, 0, 0, time.UTC)} {
		plain := lines(start, ",", spelled(time.UTC, time.DateTime))
		want := summary(mustRead(t, file("timestamp,value", plain), Options{}))
		shuffled := slices.Clone(plain)
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		local := lines(start, ",", spelled(paris, time.DateTime))
		newestFirst := slices.Clone(local)
		slices.Reverse(newestFirst)
		unix := lines(start, ",", func(t time.Time) string { return fmt.Sprint(t.Unix()) })
		for name, c := range map[string]struct {
			text string
			zone *time.Location
		}{
			"semicolons":          {text: file("Date;Orders", lines(start, ";", spelled(time.UTC, "02.01.2006 15:04")))},
			"tabs, US dates":      {text: file("time\trate", lines(start, "\t", spelled(time.UTC, "1/2/2006 3:04 PM")))},
			"total":               {text: file("timestamp,value", append(slices.Clone(plain), "Total,14160"))},
			"shuffled":            {text: file("timestamp,value", shuffled)},
			"repeats":             {text: file("timestamp,value", slices.Concat(plain, plain[10:30]))},
			"offsets":             {text: file("timestamp,value", lines(start, ",", spelled(paris, time.RFC3339)))},
			"wall clock":          {file("timestamp,value", local), paris},
			"wall clock reversed": {file("timestamp,value", newestFirst), paris},
			"Z beside a zone":     {file("timestamp,value", lines(start, ",", spelled(time.UTC, time.RFC3339))), paris},
			"Unix beside a zone":  {file("timestamp,value", unix), paris},
		} {
			if s := mustRead(t, c.text, Options{Zone: c.zone}); summary(s) != want || len(s.Notes) > 0 {
				t.Errorf("%s: got %s %q, want %s", name, summary(s), s.Notes, want)
			}
		}
		s, err := Read(strings.NewReader(file("timestamp,value", local)), Options{})
		if said := fmt.Sprint(s.Notes, err); !strings.Contains(said, "summer time") || !strings.Contains(said, "--zone") {
			t.Errorf("a wall clock with no zone gave %s", said)
		}
	}
}

func TestGapsKeepLaterRowsInTheirSlots(t *testing.T) {
	s := mustRead(t, "time,value\n2024-01-01 00:00,1\n2024-01-01 00:05,2\n2024-01-01 00:10,N/A\n2024-01-01 00:20,5\n2024-01-01 00:25,\n", Options{})
	if got, want := fmt.Sprint(s.Slot, s.Rates), "5m0s [1 2 NaN NaN 5]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestALoggerMayBeALittleLate(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s := mustRead(t, file("time,value", lines(time.Unix(1.7e9, 0), ",", func(t time.Time) string {
		return fmt.Sprint(t.Unix() + random.Int64N(60))
	})), Options{})
	if s.Slot != 30*time.Minute || len(s.Rates) != 96 || s.Rates[95] != 195 {
		t.Errorf("got %s", summary(s))
	}
}

func TestASlotAveragesItsRows(t *testing.T) {
	s := mustRead(t, "time,value\n2024-01-01 00:00,1\n2024-01-01 00:07,3\n2024-01-01 00:31,8\n", Options{Slot: 15 * time.Minute})
	if got, want := fmt.Sprint(s.Rates), "[2 NaN 8]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	const head = "time,value\n2024-01-01 00:00,1\n"
	even := file("time,value", lines(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC), ",", spelled(time.UTC, time.DateTime)))
	for want, text := range map[string]string{
		"two times or more":             head,
		"line 3: the rate \"-4\"":       head + "2024-01-01 00:05,-4\n",
		"\"many\"":                      head + "2024-01-01 00:05,many\n",
		"\"noon\"":                      head + "noon,2\n",
		"lines 2 and 3 both have":       head + "2024-01-01 00:00,2\n",
		"--date-order":                  "time,value\n01/02/2024,1\n01/03/2024,2\n",
		"lines 2 and 98 are 1m0s apart": even + "2024-01-01 00:01:00,7\n",
		"correct a stray time":          even + "1024-01-01 00:00:00,7\n",
	} {
		if _, err := Read(strings.NewReader(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
