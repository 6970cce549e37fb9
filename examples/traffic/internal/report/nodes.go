package report

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/actord/actord/examples/traffic/internal/draw"
)

// writeNodes says where the first run's stages ran, if that was on several nodes.
func (r Result) writeNodes(b *bytes.Buffer) {
	stages, width := map[string][]string{}, 0
	for _, f := range r.Runs[0].Report.Flows {
		for _, s := range f.Stages {
			if s.Server != "" && s.Done > 0 {
				node := draw.Plain(s.Node)
				stages[node], width = append(stages[node], s.Name), max(width, len(node))
			}
		}
	}
	if len(stages) < 2 {
		return
	}
	fmt.Fprintf(b, "\nStages on each node under %s\n", r.Runs[0].Policy)
	for _, node := range slices.Sorted(maps.Keys(stages)) {
		fmt.Fprintf(b, "  %-*s  %s\n", width, node, strings.Join(stages[node], ", "))
	}
}
