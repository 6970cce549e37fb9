package gps

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
)

// nmeaReader takes fixes from RMC sentences. Until it has seen one it takes GGA, with the date of a ZDA.
type nmeaReader struct {
	lines  *bufio.Scanner
	line   int
	hasRMC bool
	today  time.Time // by the latest ZDA
	latest time.Time // several talkers may give one fix
}

func (t *table) openNMEA(in io.Reader) {
	n := &nmeaReader{lines: bufio.NewScanner(in)}
	n.lines.Buffer(nil, maxPieceBytes)
	n.lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if end := bytes.IndexByte(data, '\r'); end >= 0 && end+1 < len(data) && data[end+1] != '\n' && bytes.IndexByte(data[:end], '\n') < 0 {
			return end + 1, data[:end], nil
		}
		return bufio.ScanLines(data, atEOF)
	})
	t.read, t.unit = n.next, cmp.Or(t.unit, Knots)
}

func (n *nmeaReader) next() (reading, error) {
	for n.lines.Scan() {
		n.line++
		_, sentence, _ := strings.Cut(n.lines.Text(), "$") // a logger may write its own time first
		body, sum, hasSum := strings.Cut(sentence, "*")
		fields := append(strings.SplitN(body, ",", 14), make([]string, 10)...)
		if len(fields[0]) != 5 || fields[0][0] == 'P' { // a maker's own
			continue
		}
		r, isFix := reading{line: n.line}, false
		if kind := fields[0][2:]; hasSum && !strings.HasPrefix(strings.ToUpper(sum), checksum(body)) {
			r.problem, n.hasRMC = errors.New("its checksum is wrong"), n.hasRMC || kind == "RMC"
			isFix = kind == "RMC" || kind == "GGA" && !n.hasRMC
		} else {
			isFix = n.parse(&r, kind, fields)
		}
		if isFix && r.problem != nil {
			return r, nil
		} else if isFix && !r.Time.Equal(n.latest) {
			n.latest = r.Time
			return r, nil
		}
	}
	switch err := n.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return reading{}, fmt.Errorf("line %d is longer than the limit of 1 MiB", n.line+1)
	case err == nil && !n.hasRMC && n.today.IsZero():
		return reading{}, errors.New("no NMEA sentence in it has a date; have the receiver send RMC, or ZDA with GGA")
	default:
		return reading{}, cmp.Or(err, io.EOF)
	}
}

func checksum(body string) string {
	var sum byte
	for _, b := range []byte(body) {
		sum ^= b
	}
	return fmt.Sprintf("%02X", sum)
}

func (n *nmeaReader) parse(r *reading, kind string, f []string) (isFix bool) {
	var err error
	var position []string
	var valid bool
	switch r.Speed = math.NaN(); {
	case kind == "ZDA":
		if today, err := time.Parse("02 01 2006 150405", strings.Join([]string{f[2], f[3], f[4], f[1]}, " ")); err == nil {
			n.today = today
		}
		return false
	case kind == "RMC":
		n.hasRMC, position, valid = true, f[3:7], f[2] == "A"
		if r.Time, err = time.Parse("020106 150405", f[9]+" "+f[1]); f[7] != "" {
			r.Speed = r.number("speed", f[7])
		}
	case kind == "GGA" && !n.hasRMC && !n.today.IsZero():
		position, valid = f[2:6], f[6] != "0"
		r.Time, err = time.Parse("20060102 150405", n.today.Format("20060102 ")+f[1])
		r.Time = r.Time.Add(n.today.Sub(r.Time).Round(24 * time.Hour)) // across midnight
	default:
		return false
	}
	r.Lat, r.Lon = r.degrees(position[0], position[1], "north", "south"), r.degrees(position[2], position[3], "east", "west")
	if !valid {
		r.problem = errors.New("the receiver had no position")
	} else if err != nil {
		r.problem = errors.New("its date or time is not such as 170625 and 080000")
	}
	return true
}

// degrees reads whole degrees followed by minutes, as in 1012.066.
func (r *reading) degrees(text, letter, positive, negative string) float64 {
	value := r.number("the position", text)
	minutes := math.Mod(value, 100)
	if signOf(letter, positive, negative) == 0 || value < 0 || minutes >= 60 {
		r.problem = cmp.Or(r.problem, fmt.Errorf("%.20q is not degrees and minutes, %s or %s", text+","+letter, positive, negative))
	}
	return signOf(letter, positive, negative) * ((value-minutes)/100 + minutes/60)
}
