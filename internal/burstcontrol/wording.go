package burstcontrol

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// plain returns a user's name for a reason, quoted if it could be misread or
// could act on a terminal.
func plain(name string) string {
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 || strings.ContainsAny(name, " ,;:") {
		return quoted
	}
	return name
}

func list(names []string) string {
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = plain(name)
	}
	return join(shown)
}

// join keeps a reason to one line, however many flows there are.
func join(parts []string) string {
	const most = 4
	switch n := len(parts); {
	case n <= 1:
		return strings.Join(parts, "")
	case n <= most:
		return strings.Join(parts[:n-1], ", ") + " and " + parts[n-1]
	default:
		return fmt.Sprintf("%s and %d more", strings.Join(parts[:most-1], ", "), n-most+1)
	}
}

func seconds(s float64) string {
	if s < 0.9995 {
		return rounded(s*1000) + " ms"
	}
	return rounded(s) + " s"
}

func perSecond(rate float64) string { return rounded(rate) + "/s" }

// rounded keeps two digits, or all those before the point.
func rounded(x float64) string {
	if x >= 10 || x < 0.005 {
		return strconv.FormatFloat(math.Round(x), 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 2, 64)
}
