package actors

import "slices"

// pop removes and returns the last element.
func pop[T any](stack *[]*T) *T {
	last := len(*stack) - 1
	top := (*stack)[last]
	(*stack)[last] = nil
	*stack = (*stack)[:last]
	return top
}

// remove is slices.Delete of one element, at a fraction of its cost on a short slice.
func remove[T any](items *[]*T, i int) {
	if i < len(*items)-1 {
		copy((*items)[i:], (*items)[i+1:])
	}
	pop(items)
}

// distinct returns the items without their repeats, in order.
func distinct[T comparable](items []T) []T {
	if len(items) < 2 {
		return items
	}
	seen := make(map[T]bool, len(items))
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		repeat := seen[item]
		seen[item] = true
		return repeat
	})
}
