package daemon

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const helpIndent, helpWidth = 25, 100

func (p *parser) writeHelp() {
	var out strings.Builder
	if a := p.argument; a.value != nil {
		fmt.Fprintf(&out, "Usage: %s [%s] [flags]\n\n%s\n\nArguments:\n%s", p.usage, a.name, p.about, helpLine(a.name, a.help))
	} else {
		fmt.Fprintf(&out, "Usage: %s [flags]\n\n%s\n", p.usage, p.about)
	}
	for _, g := range p.groups {
		if len(g.sets) > 0 {
			fmt.Fprintf(&out, "\n%s:\n", g.title)
		}
		for _, set := range g.sets {
			set.VisitAll(func(f *flag.Flag) {
				placeholder, usage := flag.UnquoteUsage(f)
				if !slices.Contains([]string{"", "0", "0s", "false"}, f.DefValue) {
					usage += " Default: " + f.DefValue + "."
				}
				out.WriteString(helpLine("--"+f.Name+" "+strings.ToUpper(placeholder), usage))
			})
		}
	}
	if p.shared == nil {
		out.WriteString("\nA flag such as --log-level may also be given as the variable ACTORD_LOG_LEVEL, or as the key\n" +
			"log-level in the config file, in that order of precedence. OTEL_* variables set up exporters.\n")
	}
	fmt.Fprint(p.help, out.String())
}

func helpLine(term, usage string) string {
	var lines []string
	line := fmt.Sprintf("  %-*s", helpIndent-2, term)
	for word := range strings.FieldsSeq(usage) {
		if len(line)+1+len(word) > helpWidth {
			lines, line = append(lines, line), strings.Repeat(" ", helpIndent)
		}
		line += " " + word
	}
	return strings.Join(append(lines, line), "\n") + "\n"
}

// suggest names the flag that a wrong name most likely stands for, if any.
func (p *parser) suggest(wrong, prefix string) string {
	best, least := "", min(3, len(wrong)/2+1)
	for _, name := range slices.Sorted(maps.Keys(p.flags)) {
		if d := editDistance(strings.ToLower(wrong), name); d < least {
			best, least = name, d
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + prefix + best + "?"
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
