package tabular

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var word = regexp.MustCompile(`\p{Lu}?[\p{Ll}\d]+|[\p{L}\d]+`)

// matchPrefixed gives each column that is still absent the unclaimed heading with the fewest words before one of its names.
func (h *header) matchPrefixed(columns []Column, keys []string) {
	var families []string // the first words of required columns
	for _, optional := range []bool{false, true} {
		for c, column := range columns {
			if h.places[c] != absent || !column.OrPrefixed || column.Optional != optional {
				continue
			}
			var nearest []int
			var shortest []string
			for place, heading := range h.headings {
				prefix := prefixOf(heading, column.Names)
				switch {
				case keys[place] == "" || prefix == nil || optional && !slices.Contains(families, prefix[0]):
				case nearest == nil || len(prefix) < len(shortest):
					nearest, shortest = []int{place}, prefix
				case len(prefix) == len(shortest):
					nearest = append(nearest, place)
				}
			}
			if len(nearest) > 1 {
				h.problem = fmt.Errorf("%s and %s, either of which could be the %s column", quote(h.headings[nearest[0]]), quote(h.headings[nearest[1]]), column.Names[0])
			}
			if nearest != nil {
				h.places[c], keys[nearest[0]], families = nearest[0], "", append(families, shortest[0])
				h.found++
			}
		}
	}
}

// prefixOf returns the words before a name, or nil. Names as short as "x" end too many headings to count.
func prefixOf(heading string, names []string) []string {
	const mostWords, longest = 8, 128
	if heading, _, _ = strings.Cut(heading, "("); len(heading) > longest {
		return nil
	}
	words := word.FindAllString(heading, mostWords+1)
	for i := 1; i < len(words) && len(words) <= mostWords; i++ {
		rest := nameKey(strings.Join(words[i:], ""))
		if len(rest) > 2 && slices.ContainsFunc(names, func(name string) bool { return nameKey(name) == rest }) {
			return words[:i]
		}
	}
	return nil
}
