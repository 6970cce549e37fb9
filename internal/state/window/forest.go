package window

import "github.com/actord/actord/internal/state"

// A forest keeps IDs in time order, in a tree for each key, so that values that
// come out of order cost no more than others. The trees are treaps: an ID's hash
// is its priority. Each method takes a root, and those that change it return the new one.
type forest struct{ nodes state.Column[node] }

type node struct {
	at          int64
	left, right state.ID
}

func priority(id state.ID) uint32 {
	h := uint32(id) * 0x9e3779b1
	return (h ^ h>>15) * 0x85ebca6b
}

func (f *forest) at(id state.ID) int64 { return f.nodes.At(id).at }

// insert puts an ID after any others of its time.
func (f *forest) insert(root, id state.ID, at int64) state.ID {
	added := f.nodes.At(id)
	*added = node{at: at}
	link := &root
	for *link != 0 && priority(*link) >= priority(id) {
		if n := f.nodes.At(*link); at < n.at {
			link = &n.left
		} else {
			link = &n.right
		}
	}
	below, left, right := *link, &added.left, &added.right
	for *link = id; below != 0; {
		if n := f.nodes.At(below); at < n.at {
			*right, right, below = below, &n.left, n.left
		} else {
			*left, left, below = below, &n.right, n.right
		}
	}
	*left, *right = 0, 0
	return root
}

// remove takes out an ID that is the first of its time.
func (f *forest) remove(root, id state.ID) state.ID {
	gone, link := *f.nodes.At(id), &root
	for *link != id {
		if n := f.nodes.At(*link); gone.at <= n.at {
			link = &n.left
		} else {
			link = &n.right
		}
	}
	left, right := gone.left, gone.right
	for left != 0 && right != 0 {
		if priority(left) >= priority(right) {
			*link, link = left, &f.nodes.At(left).right
			left = *link
		} else {
			*link, link = right, &f.nodes.At(right).left
			right = *link
		}
	}
	*link = max(left, right)
	return root
}

// first returns the earliest ID of a tree that has any.
func (f *forest) first(root state.ID) state.ID {
	for f.nodes.At(root).left != 0 {
		root = f.nodes.At(root).left
	}
	return root
}

// around returns the last ID that is no later than at, and the one after it. Either may be 0.
func (f *forest) around(root state.ID, at int64) (before, after state.ID) {
	for root != 0 {
		if n := f.nodes.At(root); at < n.at {
			after, root = root, n.left
		} else {
			before, root = root, n.right
		}
	}
	return before, after
}

// between yields the IDs from first to last, both included, and reports whether to go on.
func (f *forest) between(root state.ID, first, last int64, yield func(state.ID) bool) bool {
	for root != 0 {
		switch n := *f.nodes.At(root); {
		case n.at > last:
			root = n.left
		case n.at < first, f.between(n.left, first, last, yield) && yield(root):
			root = n.right
		default:
			return false
		}
	}
	return true
}
