package flow_test

import (
	"testing"
	"testing/synctest"

	"github.com/actord/actord/runtime/flow"
)

func TestAFoldMayChangeItsResultInPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := timeFlow()
		in := flow.KeyBy(flow.FromSlice(f, "in", eventsAt("a", 1, 1, 2)), event.key)
		out := recordValues(flow.Aggregate(in, "by second", func(counts map[int][]int, e event) map[int][]int {
			if counts == nil {
				counts = map[int][]int{1: {0}, 2: {0}}
			}
			counts[e.Second][0]++
			return counts
		}))
		runToEnd(t, f)
		out.expect(t, "{a map[] map[1:[1] 2:[0]]}", "{a map[1:[1] 2:[0]] map[1:[2] 2:[0]]}", "{a map[1:[2] 2:[0]] map[1:[2] 2:[1]]}")
	})
}
