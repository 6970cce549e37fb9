package codec

import (
	"errors"
	"math"
	"reflect"
	"unsafe"
)

var (
	// errGraphFollows stops the reading of a tree at graphMark.
	errGraphFollows = fault{errors.New("it has shared parts, which its type cannot have")}
	errBadReference = fault{errors.New("it has a reference that leads nowhere")}
	errCannotShare  = fault{errors.New("it has a pointer or a slice into a part that has been removed, or whose type has changed; " +
		"convert all of it with flow.Migrate")}
)

// asTree calls read, and reports false if that has come upon graphMark. The graph is then what is left to read.
func asTree(read func()) (isTree bool) {
	defer func() {
		if p := recover(); p != nil && p != any(errGraphFollows) {
			panic(p)
		}
	}()
	read()
	return true
}

// A graphReader is the blocks of one value. Each is decoded when a reference to it is first read,
// so those that only removed fields led to never are.
type graphReader struct {
	blocks []storedBlock
	// types has what each part of the stored schema is being decoded as.
	types map[*Schema]reflect.Type
	// deferred are blocks that were first reached too deep to decode there.
	deferred []*storedBlock
}

type storedBlock struct {
	schema       *Schema // of its elements, or of the map
	isMap        bool
	count, spare int
	content      []byte

	// These are set once it is needed.
	readAs *Schema       // encoded as schema is
	value  reflect.Value // a slice or a map
}

// A storedReference is one that has been read.
type storedReference struct {
	tag              int
	path             []int // without the 0 at its end
	length, capacity int
}

func (r *reader) count() int { return int(r.unsigned(math.MaxInt32)) }

// readGraph reads the blocks that follow graphMark.
func (r *reader) readGraph(root *Schema) *graphReader {
	g := &graphReader{types: map[*Schema]reflect.Type{}}
	for range r.count() {
		b := storedBlock{schema: root.along(r.text()), isMap: r.unsigned(1) == 1, count: r.count(), spare: r.count(), content: r.text()}
		if b.isMap && b.schema.kind != reflect.Map || b.spare > mostSpare(b.count) {
			panic(errBadReference)
		}
		takesBytes := b.schema.takesBytes
		if b.isMap {
			takesBytes = b.schema.Parts[0].takesBytes
		}
		if takesBytes && b.count > len(b.content) {
			panic(errCutShort)
		}
		g.blocks = append(g.blocks, b)
	}
	if len(g.blocks) == 0 {
		panic(errBadReference)
	}
	return g
}

// along returns the part that a route leads to.
func (s *Schema) along(route []byte) *Schema {
	for r := (reader{rest: route}); len(r.rest) > 0; {
		parts, i := s.target().Parts, r.count()
		if i >= len(parts) {
			panic(errBadReference)
		}
		s = parts[i]
	}
	return s.target()
}

// reference reads one of the given kind, in a graph.
func (r *reader) reference(kind reflect.Kind) storedReference {
	ref := storedReference{tag: r.count(), length: 1, capacity: 1}
	if ref.tag == emptyReference && kind == reflect.Slice {
		ref.length = r.count()
	}
	if ref.tag < firstBlock {
		return ref
	}
	if n := ref.tag - firstBlock; n >= len(r.graph.blocks) || r.graph.blocks[n].isMap != (kind == reflect.Map) {
		panic(errBadReference)
	}
	if kind == reflect.Map {
		return ref
	}
	ref.path = []int{r.count()}
	for field := r.count(); field > 0; field = r.count() {
		ref.path = append(ref.path, field, r.count())
	}
	if kind == reflect.Slice {
		ref.length, ref.capacity = r.count(), r.count()
	}
	return ref
}

// decodeGraph reads what follows graphMark into v, which may hold a part of the value already.
func (s *Schema) decodeGraph(r *reader, v reflect.Value) {
	g := r.readGraph(s)
	rest := r.rest
	r.graph, r.rest = g, g.blocks[0].content
	v.SetZero()
	s.decode(r, v, 0)
	for i := 0; i < len(g.deferred); i++ {
		g.deferred[i].fill(r, 0)
	}
	r.graph, r.rest = nil, rest
}

// begin is told of each part that is about to be decoded. The first is the value itself.
func (g *graphReader) begin(s *Schema, v reflect.Value) {
	if root := &g.blocks[0]; !root.value.IsValid() {
		root.schema, root.value = s, reflect.SliceAt(v.Type(), v.Addr().UnsafePointer(), 1)
	}
	if len(s.Parts) > 0 && g.types[s] != v.Type() {
		g.learn(s, v.Type(), map[*Schema]bool{})
	}
}

// learn notes the type of a part, and of those below it.
func (g *graphReader) learn(s *Schema, t reflect.Type, seen map[*Schema]bool) {
	s = s.target()
	if seen[s] {
		return
	}
	seen[s] = true
	g.types[s] = t
	if s.kind != t.Kind() {
		return
	}
	for i, part := range s.Parts {
		if s.kind == reflect.Struct {
			if f, ok := fieldFor(part, t); ok {
				g.learn(part, f.Type, seen)
			}
		} else if i == len(s.Parts)-1 { // nothing can refer to a map's key
			g.learn(part, t.Elem(), seen)
		}
	}
}

// decodeReference reads a pointer, a slice or a map in a graph.
func (s *Schema) decodeReference(r *reader, v reflect.Value, depth int) {
	ref := r.reference(s.kind)
	switch {
	case ref.tag == nilReference:
	case ref.tag == emptyReference && s.kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case ref.tag == emptyReference && s.kind == reflect.Slice:
		if ref.length > 0 && s.Parts[0].takesBytes && v.Type().Elem().Size() > 0 {
			panic(errBadReference)
		}
		v.Set(reflect.MakeSlice(v.Type(), ref.length, ref.length))
	case ref.tag == emptyReference:
		panic(errBadReference)
	case s.kind == reflect.Map:
		b := &r.graph.blocks[ref.tag-firstBlock]
		if !b.value.IsValid() {
			b.open(r, s, reflect.MakeMap(v.Type()), depth)
		}
		if !b.value.CanConvert(v.Type()) {
			panic(errCannotShare)
		}
		v.Set(b.value.Convert(v.Type()))
	case s.kind == reflect.Pointer:
		first, _ := ref.resolve(r, s.Parts[0], v.Type().Elem(), depth)
		v.Set(reflect.NewAt(v.Type().Elem(), first))
	default:
		first, room := ref.resolve(r, s.Parts[0], v.Type().Elem(), depth)
		v.Set(reflect.SliceAt(v.Type().Elem(), first, max(ref.length, min(ref.capacity, room))).Slice(0, ref.length))
	}
}

// resolve returns where a pointer or a slice leads, and how many values of its element's type lie there.
// It checks types and bounds at each step, so that no bytes can make a pointer that is not safe.
func (ref storedReference) resolve(r *reader, elem *Schema, elemType reflect.Type, depth int) (first unsafe.Pointer, room int) {
	_, wanted, each := elem.elements(elemType, 1)
	b := &r.graph.blocks[ref.tag-firstBlock]
	if !b.value.IsValid() {
		// Migrations belong to places in the schema, so the block is read as the reference's own element if it is one.
		s, t := elem, wanted
		for s.target().kind == reflect.Array {
			s = s.target().Parts[0]
		}
		if len(ref.path) > 1 {
			s, t = b.schema, r.graph.types[b.schema]
		}
		if t == nil {
			panic(errCannotShare)
		}
		b.open(r, s, reflect.MakeSlice(reflect.SliceOf(t), b.count+b.spare, b.count+b.spare), depth)
	}
	s, t, room := b.schema.elements(b.value.Type().Elem(), b.value.Len())
	first = b.value.UnsafePointer()
	for i, step := range ref.path {
		isIndex := i%2 == 0
		if isIndex && step >= room || !isIndex && (s.kind != reflect.Struct || step > len(s.Parts)) {
			panic(errBadReference)
		}
		if isIndex {
			first, room = unsafe.Add(first, uintptr(step)*t.Size()), room-step
			continue
		}
		f, ok := fieldFor(s.Parts[step-1], t)
		if !ok {
			panic(errCannotShare)
		}
		first = unsafe.Add(first, f.Offset)
		s, t, room = s.Parts[step-1].elements(f.Type, 1)
	}
	if !interchangeable(t, wanted) {
		panic(errCannotShare)
	}
	if each == 0 || ref.length > room/each {
		panic(errBadReference)
	}
	return first, room / each
}

// elements is shape.elements for a stored part, and the type that it is decoded as.
func (s *Schema) elements(t reflect.Type, n int) (*Schema, reflect.Type, int) {
	for s = s.target(); s.kind == reflect.Array; s = s.Parts[0].target() {
		if t.Kind() != reflect.Array || t.Len() != s.Length {
			panic(errCannotShare)
		}
		t, n = t.Elem(), n*s.Length
	}
	return s, t, n
}

// open gives a block its memory, and decodes it. A deep one is left for later, to spare the stack, unless a migration may be about to read it.
func (b *storedBlock) open(r *reader, as *Schema, value reflect.Value, depth int) {
	b.readAs, b.value = as, value
	if depth < maxDepth || r.substitute != nil {
		b.fill(r, depth+1)
	} else {
		r.graph.deferred = append(r.graph.deferred, b)
	}
}

func (b *storedBlock) fill(r *reader, depth int) {
	rest := r.rest
	r.rest = b.content
	switch {
	case b.isMap:
		b.readAs.decodeEntries(r, b.value, b.count, depth)
	case b.schema.kind == reflect.Uint8 && b.value.Type().Elem() == reflect.TypeFor[byte]():
		copy(b.value.Bytes(), r.take(uint64(b.count)))
	default:
		for i := range b.count {
			b.readAs.decode(r, b.value.Index(i), depth)
		}
	}
	r.rest = rest
}
