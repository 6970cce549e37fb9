package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/internal/display/table"
)

type unit int

const (
	perSecond unit = iota
	delay
	bytesEach
	plain
)

type figure struct {
	label string
	unit  unit
}

func (u unit) format(x float64) string {
	switch {
	case u == delay:
		return table.Duration(time.Duration(x * float64(time.Second)))
	case u == bytesEach:
		return fmt.Sprintf("%.1f B a key", x)
	case u == plain:
		return fmt.Sprintf("%.2f", x)
	case x >= 1e6:
		return fmt.Sprintf("%.1f M/s", x/1e6)
	default:
		return fmt.Sprintf("%.1f k/s", x/1e3)
	}
}

type results struct {
	peers []peer
	table *table.Table
}

func newResults(peers []peer) results {
	header := []string{"work"}
	for _, p := range peers {
		header = append(header, p.name)
	}
	return results{peers, table.New(append(header, "actord against the best peer")...)}
}

func (r results) add(figures []figure, medians map[string][]float64) {
	for i, f := range figures {
		row := []string{f.label}
		for _, p := range r.peers {
			cell := table.None
			if values := medians[p.name]; values != nil {
				cell = f.unit.format(values[i])
			}
			row = append(row, cell)
		}
		var theirs []float64
		for _, p := range rivals {
			if values := medians[p.name]; values != nil {
				theirs = append(theirs, values[i])
			}
		}
		r.table.Add(append(row, f.unit.compare(medians[actord.name][i], theirs))...)
	}
}

func (u unit) compare(ours float64, theirs []float64) string {
	switch best := slices.Min(theirs); {
	case u == plain:
		return table.None
	case u == perSecond:
		return fmt.Sprintf("%.2f× the rate", ours/slices.Max(theirs))
	case u == bytesEach:
		return fmt.Sprintf("%.2f× the memory", ours/best)
	case ours <= best:
		return fmt.Sprintf("%.1f× lower", best/ours)
	default:
		return fmt.Sprintf("%.1f× higher", ours/best)
	}
}
