package codec

import (
	"cmp"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// A value that is no tree is encoded as a graph: a list of blocks of memory, of which the first is the value itself.
// References that overlap lead into one block. All the numbers here are uvarints.
//
//	value      as a tree, up to its first reference; graphMark; the number of blocks; each block
//	block      the length of its route; its route; 1 for a map, or else 0; its number of elements or entries;
//	           its spare capacity; the length of its content; its content, which is as in a tree, but for references
//	reference  nilReference; or emptyReference, and a slice's length; or firstBlock plus the number of a block,
//	           and then a path unless it is a map, and then a slice's length and capacity
//
// A route gives the type of a block's elements, as indexes into the Parts of the value's [Schema] and of those below.
// A path is an element's index, then any number of pairs of a field's number (from 1) and an index within that, and then 0.
// Arrays of arrays count as one. Neither has an offset in bytes, so both outlast the adding and removing of fields.
const (
	nilReference   = iota
	emptyReference // to no memory at all
	firstBlock

	// graphMark is neither a pointer's tag nor a length, so a reader that knows only trees refuses it.
	graphMark = math.MaxInt32 + 1
)

// mostSpare is the most spare capacity that a block of n elements keeps. A short slice of a long buffer must not bring all that back.
func mostSpare(n int) int { return max(n, 128) }

// A shape is a type with the structure that its Schema has, and the offsets that a Schema lacks.
type shape struct {
	typ    reflect.Type
	kind   reflect.Kind
	route  []byte
	flat   *program // nil if it has references
	fields []field  // as Schema.Parts
}

type field struct {
	*shape
	offset uintptr
}

var knownShapes sync.Map // of reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	s, ok := knownShapes.Load(t)
	if !ok {
		s, _ = knownShapes.LoadOrStore(t, newShape(t, nil, map[reflect.Type]*shape{}))
	}
	return s.(*shape)
}

func newShape(t reflect.Type, route []byte, begun map[reflect.Type]*shape) *shape {
	if s := begun[t]; s != nil {
		return s
	}
	s := &shape{typ: t, kind: must(kindOf(t, "")), route: route}
	begun[t] = s
	if !refers(t) {
		s.flat = must(programOf(t))
	}
	add := func(t reflect.Type, offset uintptr) {
		below := binary.AppendUvarint(slices.Clip(route), uint64(len(s.fields)))
		s.fields = append(s.fields, field{newShape(t, below, begun), offset})
	}
	switch s.kind {
	case reflect.Map:
		add(t.Key(), 0)
		add(t.Elem(), 0)
	case reflect.Array, reflect.Pointer, reflect.Slice:
		add(t.Elem(), 0)
	case reflect.Struct:
		for f := range t.Fields() {
			if !leftOut(f) {
				add(f.Type, f.Offset)
			}
		}
	}
	return s
}

// elements returns what n values of the shape are made of, and how many, once arrays have been taken apart.
func (s *shape) elements(n int) (*shape, int) {
	for s.kind == reflect.Array {
		s, n = s.fields[0].shape, n*s.typ.Len()
	}
	return s, n
}

// height counts how deeply structs and arrays nest in it.
func (s *shape) height() (height int) {
	if !isReference(s.kind) {
		for _, f := range s.fields {
			height = max(height, f.height()+1)
		}
	}
	return height
}

// interchangeable reports whether a pointer to one type can be converted to a pointer to the other, and both are encoded alike.
func interchangeable(a, b reflect.Type) bool {
	if a == b {
		return true
	}
	kindA, _ := kindOf(a, "")
	kindB, _ := kindOf(b, "")
	return kindA == kindB && !marshals(kindA) && reflect.PointerTo(a).ConvertibleTo(reflect.PointerTo(b))
}

// A span is elements that lie side by side, or else one map.
type span struct {
	start unsafe.Pointer
	elem  *shape // nil for a map
	count int
}

func (s span) end() uintptr { return uintptr(s.start) + uintptr(s.count)*s.elem.typ.Size() }

// A target is what one or more references lead to.
type target struct {
	span
	spare   int    // elements of capacity beyond the span
	mapType *shape // nil unless it is a map
	block   int
	path    []byte
}

// mapAt returns the address of a copy of a target that is a map.
func (t *target) mapAt() unsafe.Pointer { return unsafe.Pointer(&t.start) }

// A graph is all that can be reached from one value.
type graph struct {
	targets []*target // the first is the value
	bySpan  map[span]*target
	blocks  []*target
}

// explore finds a value's targets. It does not recurse, so a linked list may be of any length.
func explore(t reflect.Type, value unsafe.Pointer) *graph {
	g := &graph{bySpan: map[span]*target{}}
	elem, count := shapeOf(t).elements(1)
	g.target(span{value, elem, count})
	for i := 0; i < len(g.targets); i++ {
		next := g.targets[i]
		if next.mapType == nil {
			g.scan(next.elem, next.start, next.count)
		} else if elem := next.mapType.fields[1].shape; elem.flat == nil {
			eachEntry(next.mapType.typ, next.mapAt(), func(_, at unsafe.Pointer) bool {
				g.scan(elem, at, 1)
				return true
			})
		}
	}
	return g
}

func (g *graph) target(s span) *target {
	t := g.bySpan[s]
	if t == nil {
		t = &target{span: s}
		g.bySpan[s] = t
		g.targets = append(g.targets, t)
	}
	return t
}

func (g *graph) scan(s *shape, first unsafe.Pointer, n int) {
	s, n = s.elements(n)
	for i := 0; i < n && s.flat == nil; i++ {
		at := unsafe.Add(first, uintptr(i)*s.typ.Size())
		if s.kind != reflect.Struct {
			g.targetOf(s, at)
			continue
		}
		for _, f := range s.fields {
			g.scan(f.shape, unsafe.Add(at, f.offset), 1)
		}
	}
}

// targetOf returns the target of the reference at an address, or nil if that leads to no memory.
func (g *graph) targetOf(reference *shape, at unsafe.Pointer) *target {
	to, length, capacity := follow(reference.kind, at)
	if to == nil {
		return nil
	}
	if reference.kind == reflect.Map {
		t := g.target(span{start: to})
		t.mapType = cmp.Or(t.mapType, reference)
		return t
	}
	elem, each := reference.fields[0].elements(1)
	if length == 0 || each == 0 || elem.typ.Size() == 0 {
		return nil
	}
	t := g.target(span{to, elem, length * each})
	t.spare = max(t.spare, (capacity-length)*each)
	return t
}

// divide gives each target a block, and a path in it.
func (g *graph) divide() {
	g.blocks = []*target{nil} // the value's own is the first
	var spans []*target
	for _, t := range g.targets {
		if t.mapType == nil {
			spans = append(spans, t)
			continue
		}
		t.block = len(g.blocks)
		g.blocks = append(g.blocks, t)
	}
	slices.SortStableFunc(spans, func(a, b *target) int { return cmp.Compare(uintptr(a.start), uintptr(b.start)) })
	g.divideSpans(spans)
}

// divideSpans takes them in the order of their addresses.
func (g *graph) divideSpans(spans []*target) {
	for len(spans) > 0 {
		n, end := 1, spans[0].end()
		for ; n < len(spans) && uintptr(spans[n].start) < end; n++ {
			end = max(end, spans[n].end())
		}
		g.divideSpans(g.addBlock(spans[:n]))
		spans = spans[n:]
	}
}

// addBlock makes a block for spans that overlap. It returns those that no path in that leads to,
// which lie in a field that is left out, or inside a type that encodes itself.
func (g *graph) addBlock(spans []*target) (outside []*target) {
	number, block := 0, &target{span: g.targets[0].span}
	if slices.Contains(spans, g.targets[0]) {
		g.blocks[0] = block
	} else {
		number, block.span = len(g.blocks), cover(spans)
		g.blocks = append(g.blocks, block)
	}
	for _, t := range spans {
		t.block, t.path = number, block.pathTo(t.span)
		if t.path == nil {
			outside = append(outside, t)
		} else if number > 0 && interchangeable(t.elem.typ, block.elem.typ) {
			after := int((block.end() - t.end()) / block.elem.typ.Size())
			block.spare = min(max(block.spare, t.spare-after), mostSpare(block.count))
		}
	}
	return outside
}

// cover returns the union of the spans that have the outermost type. In Go each of the others then lies within one element.
func cover(spans []*target) span {
	outermost := slices.MaxFunc(spans, func(a, b *target) int {
		return cmp.Or(cmp.Compare(a.elem.typ.Size(), b.elem.typ.Size()), cmp.Compare(a.elem.height(), b.elem.height()))
	})
	union, size := outermost.span, outermost.elem.typ.Size()
	end := union.end()
	for _, t := range spans {
		if !interchangeable(t.elem.typ, union.elem.typ) || uintptr(t.start)%size != uintptr(union.start)%size {
			continue
		}
		if uintptr(t.start) < uintptr(union.start) {
			union.start = t.start
		}
		end = max(end, t.end())
	}
	union.count = int((end - uintptr(union.start)) / size)
	return union
}

// pathTo returns nil if the other is not a part of s that is encoded.
func (s span) pathTo(other span) (path []byte) {
	if uintptr(other.start) < uintptr(s.start) || other.end() > s.end() {
		return nil
	}
	elem, count, offset := s.elem, s.count, uintptr(other.start)-uintptr(s.start)
	for {
		index := int(offset / elem.typ.Size())
		offset %= elem.typ.Size()
		path = binary.AppendUvarint(path, uint64(index))
		if offset == 0 && index+other.count <= count && interchangeable(elem.typ, other.elem.typ) {
			return append(path, 0)
		}
		i := slices.IndexFunc(elem.fields, func(f field) bool { return f.offset <= offset && offset < f.offset+f.typ.Size() })
		if elem.kind != reflect.Struct || i < 0 {
			return nil
		}
		path = binary.AppendUvarint(path, uint64(i+1))
		offset -= elem.fields[i].offset
		elem, count = elem.fields[i].elements(1)
	}
}

// encodeGraph appends a value that has references.
func (p *program) encodeGraph(b []byte, value unsafe.Pointer) []byte {
	g := explore(p.typ, value)
	g.divide()
	b = binary.AppendUvarint(p.encodeUpToReference(b, value), graphMark)
	b = binary.AppendUvarint(b, uint64(len(g.blocks)))
	var content []byte
	for _, block := range g.blocks {
		content = content[:0]
		count := block.count
		if m := block.mapType; m == nil {
			b = append(appendText(b, block.elem.route), 0)
			content = g.encode(content, block.elem, block.start, count)
		} else {
			b = append(appendText(b, m.route), 1)
			eachEntry(m.typ, block.mapAt(), func(key, elem unsafe.Pointer) bool {
				count++
				content = g.encode(content, m.fields[0].shape, key, 1)
				content = g.encode(content, m.fields[1].shape, elem, 1)
				return true
			})
		}
		b = binary.AppendUvarint(b, uint64(count))
		b = binary.AppendUvarint(b, uint64(block.spare))
		b = appendText(b, content)
	}
	return b
}

// encodeUpToReference brings a reader of trees to the first place at which it can be told that this is none.
func (p *program) encodeUpToReference(b []byte, value unsafe.Pointer) []byte {
	i := slices.IndexFunc(p.parts, func(p part) bool { return p.refers })
	b = (&program{parts: p.parts[:i]}).encode(b, value, 0)
	if first := p.parts[i]; first.kind == reflect.Array {
		return first.elem.encodeUpToReference(b, unsafe.Add(value, first.offset))
	}
	return b
}

func (g *graph) encode(b []byte, s *shape, first unsafe.Pointer, n int) []byte {
	if s.flat != nil {
		return s.flat.encodeEach(b, first, n, 0)
	}
	s, n = s.elements(n)
	for i := range n {
		at := unsafe.Add(first, uintptr(i)*s.typ.Size())
		if s.kind != reflect.Struct {
			b = g.encodeReference(b, s, at)
			continue
		}
		for _, f := range s.fields {
			b = g.encode(b, f.shape, unsafe.Add(at, f.offset), 1)
		}
	}
	return b
}

func (g *graph) encodeReference(b []byte, reference *shape, at unsafe.Pointer) []byte {
	to, length, capacity := follow(reference.kind, at)
	if to == nil {
		return append(b, nilReference)
	}
	t := g.targetOf(reference, at)
	if t == nil {
		b = append(b, emptyReference)
	} else {
		b = binary.AppendUvarint(b, uint64(firstBlock+t.block))
		b = append(b, t.path...)
	}
	if reference.kind == reflect.Slice {
		b = binary.AppendUvarint(b, uint64(length))
	}
	if reference.kind == reflect.Slice && t != nil {
		b = binary.AppendUvarint(b, uint64(min(capacity, math.MaxInt32)))
	}
	return b
}
