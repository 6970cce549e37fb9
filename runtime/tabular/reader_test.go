package tabular

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var series = []Column{
	{Names: []string{"time stamp", "time", "date"}, Kind: Time},
	{Names: []string{"value"}, Kind: Number, OrRemaining: true},
}

// readSeries renders each row as "time value", or as its line and error.
func readSeries(text string, order DateOrder) (string, error) {
	r, err := NewReader(iotest.HalfReader(strings.NewReader(text)), Options{Columns: series, DateOrder: order})
	if err != nil {
		return "", err
	}
	var rows []string
	for {
		row, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(rows, " | "), nil
		} else if err != nil {
			return "", err
		}
		at, timeErr := row.Time(0)
		value, numberErr := row.Number(1)
		switch {
		case timeErr != nil:
			rows = append(rows, fmt.Sprintf("line %d: %v", row.Line, timeErr))
		case numberErr != nil:
			rows = append(rows, fmt.Sprintf("line %d: %v", row.Line, numberErr))
		default:
			rows = append(rows, fmt.Sprint(at.UTC().Format("2006-01-02T15:04"), " ", value))
		}
	}
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	fmt.Fprint(w, text)
	_ = w.Close()
	return b.String()
}

func utf16(text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

const plain = "timestamp,value\n2024-02-01 10:00:00,1234\n2024-02-13 10:00:00,2.5\n"

func TestEverySpellingGivesTheSameRows(t *testing.T) {
	for name, text := range map[string]string{
		"plain":            plain,
		"gzip":             gzipped(plain),
		"BOM":              "\ufeff" + plain,
		"UTF-16LE":         utf16(plain, unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE no BOM":  utf16(plain, unicode.BigEndian, unicode.IgnoreBOM),
		"gzip of UTF-16":   gzipped(utf16(plain, unicode.BigEndian, unicode.UseBOM)),
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(plain, "\n", "\r"),
		"tabs":             strings.ReplaceAll(plain, ",", "\t"),
		"bars and spaces":  strings.ReplaceAll(plain, ",", " | "),
		"titles":           "sep=,\nReport \"7\nDate,2024-03-01\n\n" + plain,
		"blank rows":       strings.ReplaceAll(plain, "\n", "\n  \n,,\n"),
		"fence":            "```csv\n" + plain + "```",
		"header again":     plain + "timestamp,value\n",
		"row of units":     strings.Replace(plain, "\n", "\nUTC,trips\n", 1),
		"headings":         strings.Replace(plain, "timestamp,value", "Time_Stamp (UTC) ,Passengers", 1),
		"decimal commas":   "time;value\n01.02.2024 10:00;1.234\n13.02.2024 10:00;2,5",
		"thousands":        "time,value\n2/1/2024 10:00 AM,\"1,234\"\n2/13/24 10:00,2.5",
		"day first":        "value,time\n1234,01/02/2024 10:00\n2.5,13/02/2024 10:00",
		"date and time":    "date,time,n\n2024-02-01,10:00,1234\n2024-02-13,10:00:00,2.5",
		"quoted linebreak": "time,note,value\n2024-02-01 10:00,\"a\n\"\"b\"\", c\",1234\n2024-02-13 10:00,caf\xe9,2.5,",
	} {
		got, err := readSeries(text, unknownOrder)
		if want := "2024-02-01T10:00 1234 | 2024-02-13T10:00 2.5"; got != want || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestUnreadableFilesNameTheCause(t *testing.T) {
	for want, text := range map[string]string{
		"the file is empty":             "\n \n",
		"save the table as CSV":         "PK\x03\x04....",
		"binary data":                   "\x89PNG\x00\x00",
		"cut short":                     gzipped(plain)[:len(gzipped(plain))-6],
		"no value column":               "title\ntime,a,b\n",
		"no header within 100 lines":    strings.Repeat("1,2\n", 101) + plain,
		`two columns named "value"`:     "time,value,Value\n",
		"line 4 is longer than":         plain + strings.Repeat("x", maxLineBytes+2),
		"day first or month first":      "time,value\n01/02/2024,1\n02/02/2024,1\n",
		"could mark decimals or thousa": "time;value\n2024-01-01;1.234\n2024-01-02;12\n",
		`"\x1b[2J"`:                     "\x1b[2J\n",
	} {
		if _, err := readSeries(text, unknownOrder); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABadRowCostsOnlyItself(t *testing.T) {
	got, err := readSeries("time,value\r\n2024-01-01,\"1\r\n\r\n2024-01-02,2,5\r\n2024-01-03,NaN\r\n2024-01-04\r\n2024-01-05,\"5\"\r\n", unknownOrder)
	want := `line 2: a quote is never closed | line 4: 3 fields under a header of 2; a value that contains ',' needs quotes | ` +
		`line 5: value "NaN" is not a number | line 6: value is empty | 2024-01-05T00:00 5`
	if got != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDateOrderSettlesAmbiguousDates(t *testing.T) {
	for flag, want := range map[string]string{"dmy": "2024-02-01T00:00 1", "MDY": "2024-01-02T00:00 1"} {
		var order DateOrder
		if err := order.UnmarshalText([]byte(flag)); err != nil {
			t.Fatal(err)
		}
		if got, err := readSeries("time,value\n01/02/2024,1\n", order); got != want || err != nil {
			t.Errorf("%s: got %q, %v", flag, got, err)
		}
	}
}

type forbiddenReader struct{ t *testing.T }

func (f forbiddenReader) Read([]byte) (int, error) {
	f.t.Error("waited for a line that has not come")
	return 0, io.EOF
}

func TestLiveReaderDoesNotWaitForLaterLines(t *testing.T) {
	src := io.MultiReader(strings.NewReader("time,value\r2024-01-01,\"1\r01/02/2024,1\r"), forbiddenReader{t})
	r, err := NewReader(src, Options{Columns: series, Live: true})
	if err != nil {
		t.Fatal(err)
	}
	if row, err := r.Next(); row.Line != 2 || err != nil {
		t.Errorf("got line %d, %v", row.Line, err)
	}
	if _, err := r.Next(); !errors.Is(err, ErrAmbiguousDate) {
		t.Errorf("got %v", err)
	}
}

func TestTimes(t *testing.T) {
	want := time.Date(2016, 12, 16, 23, 34, 0, 0, time.UTC)
	for _, text := range []string{
		"2016-12-16T17:34:00-06:00", "2016-12-16 17:34:00-0600", "2016-12-17 05:04:00 +05:30", "2016-12-16 17:34:00-06",
		"2016-12-16 17:34:00 -0600 CST", "2016-12-16t23:34z", "2016/12/16 23:34", "2016-12-16 23:34:00,000 UTC",
		"16.12.2016 23:34", "16/12/16 11:34 pm", "16-Dec-2016 23:34", "December 16th, 2016 at 11:34\u202fPM",
		"Fri, 16 Dec 2016 23:34:00 GMT", "20161216233400", "20161216T233400Z",
		"1481931240", "1481931240.0", "1481931240000", "1481931240000000000", "1.48193124e9",
	} {
		if got, err := parseTime(text, dayFirst); !got.Equal(want) || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"42720.98", "2016-02-30", "16-12-16", "23:34", "2016-12-16 25:00", "2016-12-16 17:34 CST", "1.48193E+12", "1 Foo 2016"} {
		if got, err := parseTime(text, dayFirst); err == nil {
			t.Errorf("%s: got %v, want an error", text, got)
		}
	}
}

func TestNumbers(t *testing.T) {
	for _, text := range []string{"-1234.5", "−1234,5", "(1,234.5)", "1.234,5-", "-1 234,5", "-1'234.5", "-1.2345E3", "-１２３４.５"} {
		mark, _ := decimalMark(text)
		if got, ok := parseNumber(text, mark); got != -1234.5 || !ok {
			t.Errorf("%s: got %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"inf", "0x10", "1_000", "1,2,3", "12 5", "about 5", "1e999", "-", "()"} {
		mark, _ := decimalMark(text)
		if got, ok := parseNumber(text, mark); ok {
			t.Errorf("%s: got %v, want a refusal", text, got)
		}
	}
}

func TestReadsWhatEncodingCSVWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringOfN(rapid.RuneFrom([]rune("aé,;\t|\"\n ")), 0, 12, -1)).Draw(t, "values")
		var b bytes.Buffer
		w := csv.NewWriter(&b)
		w.Comma = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator")
		rows := [][]string{{"note", "id"}}
		for i, value := range want {
			rows = append(rows, []string{value, "1"})
			want[i] = strings.TrimSpace(value)
		}
		if err := w.WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		r, err := NewReader(&b, Options{Columns: []Column{{Names: []string{"note"}}, {Names: []string{"id"}}}})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for row, err := r.Next(); err == nil; row, err = r.Next() {
			got = append(got, row.Text(0))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzReader(f *testing.F) {
	f.Add(plain)
	f.Add("date;time;n\n1/2/24;1:00 pm;\"1.234\n\";\n")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := readSeries(text, unknownOrder)
		if message := fmt.Sprint(got, err); strings.ContainsAny(message, "\x1b\n\r\x00") {
			t.Errorf("a control character reached a message: %q", message)
		}
	})
}
