package tabular

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/width"
)

// decimalMark returns the decimal mark that a number shows, or 0 if it has no
// point or comma. It is not sure of a mark that could be grouping thousands.
func decimalMark(text string) (mark byte, sure bool) {
	last := strings.LastIndexAny(text, ".,")
	if last < 0 {
		return 0, false
	}
	mark = text[last]
	if strings.IndexByte(text, mark) < last { // 1,234,567
		return otherMark(mark), true
	}
	whole := strings.TrimLeft(text[:last], "+-−(")
	fraction := strings.TrimRight(text[last+1:], "-)")
	couldGroup := len(fraction) == 3 && len(whole) >= 1 && len(whole) <= 3 && whole[0] != '0' && allDigits(whole) && allDigits(fraction)
	return mark, !couldGroup
}

func otherMark(mark byte) byte {
	if mark == ',' {
		return '.'
	}
	return ','
}

func allDigits(text string) bool { return strings.TrimLeft(text, "0123456789") == "" }

var (
	// typography maps the minus sign, and the marks that only group digits, to ASCII.
	typography = strings.NewReplacer("−", "-", "\u00a0", "_", "\u202f", "_", " ", "_", "'", "_", "’", "_", "_", "?")
	grouped    = regexp.MustCompile(`^[+-]?\d{1,3}(_\d{2,3})*_\d{3}(\.\d*)?$`)
)

// parseNumber reads a finite decimal number. A mark of 0 stands for a point.
func parseNumber(text string, mark byte) (float64, bool) {
	if mark != ',' {
		if value, ok := parsePlain(text); ok {
			return value, true
		}
		mark = '.'
	}
	text = typography.Replace(width.Narrow.String(text))
	text = strings.ReplaceAll(text, string(otherMark(mark)), "_")
	text = strings.ReplaceAll(text, ",", ".")
	if strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")") {
		text = "-" + text[1:len(text)-1]
	} else if digits, ok := strings.CutSuffix(text, "-"); ok {
		text = "-" + digits
	}
	if strings.Contains(text, "_") && grouped.MatchString(text) {
		text = strings.ReplaceAll(text, "_", "")
	}
	return parsePlain(text)
}

// parsePlain is ParseFloat without NaN, infinities and Go's own literals.
func parsePlain(text string) (float64, bool) {
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0) && !strings.ContainsAny(text, "xX_")
}

var labelled = regexp.MustCompile(`^(\pL?)\s*([-+−]?\d[\d.,]*)\s*°?\s*(\pL[\pL/ ]*)?$`)

func splitLabel(text string) (number, label string) {
	if text == "" || isDigit(rune(text[len(text)-1])) && text[0] <= '9' { // the common case, kept clear of the regexp
		return text, ""
	}
	if m := labelled.FindStringSubmatch(text); m != nil {
		return m[2], m[1] + m[3]
	}
	return text, ""
}
