package plan

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestNumberedPartitionsAreDealtEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"orders/%d", "%d", "day7/part-%05d.log.gz"}).Draw(t, "name")
		dealt := make([]int, rapid.IntRange(1, 40).Draw(t, "readers"))
		for i := range rapid.IntRange(0, 300).Draw(t, "partitions") {
			dealt[ReaderOf(fmt.Sprintf(name, i), len(dealt))]++
		}
		if slices.Max(dealt)-slices.Min(dealt) > 1 {
			t.Fatalf("the readers have %v", dealt)
		}
	})
}
