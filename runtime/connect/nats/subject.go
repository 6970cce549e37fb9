package nats

import (
	"slices"
	"strings"
)

// isFilter reports whether a text is a subject, with or without wildcards.
func isFilter(text string) bool {
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		return false
	}
	tokens := strings.Split(text, ".")
	return !slices.Contains(tokens, "") && !slices.Contains(tokens[:len(tokens)-1], ">")
}

// isLiteral reports whether a text is a subject that a message can have.
func isLiteral(text string) bool {
	for token := range strings.SplitSeq(text, ".") {
		if token == "*" || token == ">" {
			return false
		}
	}
	return isFilter(text)
}

// covers reports whether a filter matches every subject that another does.
func covers(filter, other string) bool {
	wanted, tokens := strings.Split(filter, "."), strings.Split(other, ".")
	for i, want := range wanted {
		switch {
		case i == len(tokens):
			return false
		case want == ">":
			return true
		case tokens[i] == ">" || want != "*" && want != tokens[i]:
			return false
		}
	}
	return len(tokens) == len(wanted)
}

// overlaps reports whether some subject matches both filters.
func overlaps(one, other string) bool {
	a, b := strings.Split(one, "."), strings.Split(other, ".")
	for i := range min(len(a), len(b)) {
		if a[i] == ">" || b[i] == ">" {
			return true
		}
		if a[i] != b[i] && a[i] != "*" && b[i] != "*" {
			return false
		}
	}
	return len(a) == len(b)
}
