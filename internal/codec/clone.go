package codec

import (
	"cmp"
	"reflect"
	"slices"
	"unsafe"
)

// A Cloner makes deep copies within one process. What is shared within a value is shared within its copy. It takes the same
// parts as a [Snapshot], and leaves those that one would refuse shared with the original, as it does the keys of maps.
// It is safe for concurrent use.
type Cloner[T any] struct{ plan *copyPlan }

// NewCloner returns the Cloner of T.
func NewCloner[T any]() Cloner[T] { return Cloner[T]{copyPlanner{}.plan(reflect.TypeFor[T]())} }

// Clone returns a copy of v. It fails only if a type's own marshaller does.
func (c Cloner[T]) Clone(v T) (T, error) {
	if c.plan.flat {
		return v, nil
	}
	clone := new(T)
	*clone = v
	err := c.plan.detach(unsafe.Pointer(clone))
	return *clone, err
}

// cloning is the making of one copy.
type cloning struct {
	spans []copySpan
	// moved has the copy of each span and map, once it has been made.
	moved map[copySpan]movedSpan
	// unlinked is memory that has been copied, and whose references still lead to the original.
	unlinked []copySpan
}

type movedSpan struct {
	start unsafe.Pointer
	room  uintptr // bytes to the end of its allocation, or until that is made, to the end of the original's capacity
}

// detach has the references in a value lead to copies.
func (p *copyPlan) detach(value unsafe.Pointer) (err error) {
	defer explain("copying", p.typ, &err)
	root := copySpan{value, p, 1}
	c := &cloning{moved: map[copySpan]movedSpan{}, unlinked: []copySpan{root}}
	root.eachPart(c.find)
	for i := 0; i < len(c.spans); i++ {
		c.spans[i].eachPart(c.find)
	}
	slices.SortFunc(c.spans, func(a, b copySpan) int { return cmp.Compare(uintptr(a.start), uintptr(b.start)) })
	for spans := c.spans; len(spans) > 0; {
		spans = spans[c.moveOverlapping(spans):]
	}
	for _, span := range c.unlinked {
		span.eachPart(c.link)
	}
	return nil
}

func (s copySpan) end() uintptr { return uintptr(s.start) + uintptr(s.count)*s.plan.typ.Size() }

// spanOf returns the memory that a pointer or a slice leads to, with arrays taken apart.
func (p *copyPart) spanOf(to unsafe.Pointer, length int) copySpan {
	s := copySpan{to, p.elem, length}
	for s.plan.inner != nil {
		s.plan, s.count = s.plan.inner, s.count*s.plan.typ.Len()
	}
	return s
}

func (c *cloning) find(p *copyPart, at unsafe.Pointer) {
	if p.elem == nil {
		return
	}
	to, length, capacity := follow(p.typ.Kind(), at)
	span := copySpan{start: to}
	if p.key == nil {
		span = p.spanOf(to, length)
	}
	if to == nil || p.key == nil && span.end() == uintptr(to) {
		return
	}
	known, seen := c.moved[span]
	c.moved[span] = movedSpan{room: max(known.room, uintptr(capacity)*p.elem.typ.Size())}
	if seen {
		return
	}
	if p.key == nil {
		c.spans = append(c.spans, span)
	} else if len(p.elem.parts) > 0 {
		eachEntry(p.typ, at, func(_, elem unsafe.Pointer) bool {
			copySpan{elem, p.elem, 1}.eachPart(c.find)
			return true
		})
	}
}

// moveOverlapping copies the first span, and all that overlap it, into one allocation. It returns how many those were.
// The allocation has the largest of their types, since in Go each of the others then lies within its elements.
func (c *cloning) moveOverlapping(spans []copySpan) (n int) {
	union, end := spans[0], spans[0].end()
	for n = 1; n < len(spans) && uintptr(spans[n].start) < end; n++ {
		end = max(end, spans[n].end())
		if spans[n].plan.typ.Size() > union.plan.typ.Size() {
			union.plan = spans[n].plan
		}
	}
	size := union.plan.typ.Size()
	union.count = int((end - uintptr(union.start)) / size)
	for _, span := range spans[:n] {
		end = max(end, uintptr(span.start)+c.moved[span].room)
	}
	capacity := min(int((end-uintptr(union.start))/size), union.count+mostSpare(union.count))
	clone := reflect.MakeSlice(reflect.SliceOf(union.plan.typ), capacity, capacity)
	reflect.Copy(clone, reflect.SliceAt(union.plan.typ, union.start, union.count))
	for _, span := range spans[:n] {
		offset := uintptr(span.start) - uintptr(union.start)
		c.moved[span] = movedSpan{unsafe.Add(clone.UnsafePointer(), offset), uintptr(capacity)*size - offset}
	}
	c.unlinked = append(c.unlinked, copySpan{clone.UnsafePointer(), union.plan, union.count})
	return n
}

// link has one part of a copy lead to copies.
func (c *cloning) link(p *copyPart, at unsafe.Pointer) {
	v := reflect.NewAt(p.typ, at).Elem()
	if p.elem == nil {
		own := must(programOf(p.typ))
		data := own.encode(nil, at, 0)
		v.SetZero()
		own.decode(&reader{rest: data}, at, 0)
		return
	}
	to, length, capacity := follow(p.typ.Kind(), at)
	switch {
	case to == nil:
	case p.key != nil:
		*(*unsafe.Pointer)(at) = c.cloneMap(p, at)
	case length == 0:
		v.Set(reflect.MakeSlice(p.typ, 0, min(capacity, mostSpare(0))))
	default:
		moved := c.moved[p.spanOf(to, length)]
		if moved.start == nil { // it has no size
			return
		}
		if p.typ.Kind() == reflect.Pointer {
			*(*unsafe.Pointer)(at) = moved.start
			return
		}
		v.Set(reflect.SliceAt(p.elem.typ, moved.start, min(capacity, int(moved.room/p.elem.typ.Size()))).Slice(0, length))
	}
}

// cloneMap returns the copy of the map at an address.
func (c *cloning) cloneMap(p *copyPart, at unsafe.Pointer) unsafe.Pointer {
	original := reflect.NewAt(p.typ, at).Elem()
	span := copySpan{start: original.UnsafePointer()}
	if moved := c.moved[span]; moved.start != nil {
		return moved.start
	}
	clone := reflect.MakeMapWithSize(p.typ, original.Len())
	c.moved[span] = movedSpan{start: clone.UnsafePointer()}
	eachEntry(p.typ, at, func(key, elem unsafe.Pointer) bool {
		copySpan{elem, p.elem, 1}.eachPart(c.link)
		clone.SetMapIndex(reflect.NewAt(p.key.typ, key).Elem(), reflect.NewAt(p.elem.typ, elem).Elem())
		return true
	})
	return clone.UnsafePointer()
}
