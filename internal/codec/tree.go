package codec

import (
	"cmp"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// Nearly every value is a tree: no memory can be reached from it in two ways. This file finds that out quickly.

func isReference(kind reflect.Kind) bool {
	return kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map
}

// refers reports whether a pointer, a slice or a map is among the parts of t that are encoded.
func refers(t reflect.Type) bool {
	kind, _ := kindOf(t, "")
	switch kind {
	case reflect.Array:
		return t.Len() > 0 && refers(t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if !leftOut(f) && refers(f.Type) {
				return true
			}
		}
	}
	return isReference(kind)
}

// alwaysTree reports whether the type's values have at most one reference, which cannot lead back into them.
func (p *program) alwaysTree() bool {
	references, hasArray := 0, false
	for _, part := range p.parts {
		hasArray = hasArray || part.kind == reflect.Array
		if !part.refers {
			continue
		}
		if part.kind == reflect.Pointer || part.elem.refers {
			return false
		}
		references++
	}
	return references == 0 || references == 1 && !hasArray
}

// follow returns where the reference at an address leads, or nil, and the length and capacity of a slice. Those of any other are 1.
func follow(kind reflect.Kind, at unsafe.Pointer) (to unsafe.Pointer, length, capacity int) {
	if kind != reflect.Slice {
		return *(*unsafe.Pointer)(at), 1, 1
	}
	header := *(*[]struct{})(at)
	return *(*unsafe.Pointer)(at), len(header), cap(header)
}

// eachEntry calls visit with copies of the key and the element of each entry of the map at an address, until it returns false.
func eachEntry(t reflect.Type, at unsafe.Pointer, visit func(key, elem unsafe.Pointer) bool) bool {
	key, elem := reflect.New(t.Key()), reflect.New(t.Elem())
	for entries := reflect.NewAt(t, at).Elem().MapRange(); entries.Next(); {
		key.Elem().SetIterKey(entries)
		elem.Elem().SetIterValue(entries)
		if !visit(key.UnsafePointer(), elem.UnsafePointer()) {
			return false
		}
	}
	return true
}

type extent struct{ start, end uintptr }

// A treeCheck lists the memory that a value refers to. It looks for an overlap whenever
// the list has grown fourfold, so it leaves a cycle soon, and needs no hash table.
type treeCheck struct {
	extents []extent
	checkAt int
}

var treeChecks = sync.Pool{New: func() any { return new(treeCheck) }}

// isTree reports whether a value is a tree that is not too deep to be encoded as one.
func (p *program) isTree(value unsafe.Pointer) bool {
	const firstCheck, mostKept = 64, 1 << 12
	c := treeChecks.Get().(*treeCheck)
	c.extents, c.checkAt = c.extents[:0], firstCheck
	isTree := c.add(value, p.size) && c.walk(p, value, 1, 0) && c.disjoint()
	if cap(c.extents) <= mostKept {
		treeChecks.Put(c)
	}
	return isTree
}

// add, walk and walkPart return false once the value is known to be no tree.
func (c *treeCheck) add(start unsafe.Pointer, size uintptr) bool {
	if size == 0 {
		return true
	}
	c.extents = append(c.extents, extent{uintptr(start), uintptr(start) + size})
	if len(c.extents) < c.checkAt {
		return true
	}
	c.checkAt *= 4
	return c.disjoint()
}

func (c *treeCheck) disjoint() bool {
	slices.SortFunc(c.extents, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(c.extents); i++ {
		if c.extents[i].start < c.extents[i-1].end {
			return false
		}
	}
	return true
}

func (c *treeCheck) walk(p *program, first unsafe.Pointer, n, depth int) bool {
	for i := 0; i < n && p.refers; i++ {
		for j := range p.parts {
			part := &p.parts[j]
			if part.refers && !c.walkPart(part, unsafe.Add(first, uintptr(i)*p.size+part.offset), depth) {
				return false
			}
		}
	}
	return true
}

func (c *treeCheck) walkPart(p *part, at unsafe.Pointer, depth int) bool {
	if p.kind == reflect.Array {
		return c.walk(p.elem, at, p.typ.Len(), depth)
	}
	to, n, _ := follow(p.kind, at)
	switch {
	case to == nil:
		return true
	case depth >= maxDepth:
		return false
	case p.kind != reflect.Map:
		return c.add(to, uintptr(n)*p.elem.size) && c.walk(p.elem, to, n, depth+1)
	case !c.add(to, 1):
		return false
	}
	return !p.elem.refers || eachEntry(p.typ, at, func(_, elem unsafe.Pointer) bool { return c.walk(p.elem, elem, 1, depth+1) })
}
