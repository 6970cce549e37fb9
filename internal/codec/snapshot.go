package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unsafe"
)

// A Snapshot can undo the changes to a value, and to all that can be reached from it. It writes the old contents back
// where they were, so each pointer leads where it did, and whatever was shared still is. Unlike a [Codec] it takes unexported
// fields. It is not safe for concurrent use. The zero Snapshot follows no references.
type Snapshot[T any] struct {
	plan  *copyPlan
	value *T
	saved T
	copies
}

// NewSnapshot returns a snapshot for values of T, or an error naming the part of T whose changes could not be undone.
func NewSnapshot[T any]() (*Snapshot[T], error) {
	t := reflect.TypeFor[T]()
	if err := checkCopy(t, t.String(), map[reflect.Type]bool{}); err != nil {
		return nil, err
	}
	s := new(Snapshot[T])
	if plan := (copyPlanner{}).plan(t); !plan.flat {
		s.plan, s.seen = plan, map[copySpan]bool{}
	}
	return s, nil
}

// Take copies *v. It fails only if a type's own marshaller does. Release must follow.
func (s *Snapshot[T]) Take(v *T) (err error) {
	s.value, s.saved = v, *v
	if s.plan == nil {
		return nil
	}
	defer explain("copying", s.plan.typ, &err)
	copySpan{unsafe.Pointer(v), s.plan, 1}.eachPart(s.save)
	for i := 0; i < len(s.pending); i++ {
		s.pending[i].eachPart(s.save)
	}
	return nil
}

// Restore makes the value what it was at Take. It fails only if a type's own unmarshaller does.
func (s *Snapshot[T]) Restore() (err error) {
	*s.value = s.saved
	if s.plan == nil {
		return nil
	}
	defer explain("restoring", s.plan.typ, &err)
	s.restore()
	return nil
}

// Release lets go of the value and its copy.
func (s *Snapshot[T]) Release() {
	s.value, s.saved = nil, *new(T)
	if s.plan != nil {
		s.reset()
	}
}

func isSync(t reflect.Type) bool {
	return t.PkgPath() == "sync" || strings.HasPrefix(t.PkgPath(), "sync/")
}

// isImmutable reports whether t has pointers only to what never changes.
func isImmutable(t reflect.Type) bool {
	return isTime(t) || t == reflect.TypeFor[*time.Location]() || t.PkgPath() == "net/netip"
}

func encodesItself(t reflect.Type) bool {
	kind, err := kindOf(t, "")
	return err == nil && marshals(kind)
}

func checkCopy(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	if seen[t] || isImmutable(t) || encodesItself(t) {
		return nil
	}
	seen[t] = true
	return checkCopyOfParts(t, path, seen)
}

func checkCopyOfParts(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	if isSync(t) {
		return fmt.Errorf("%s is a %v, which other goroutines may be using; %s", path, t, remedy)
	}
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return fmt.Errorf("%s is of kind %s, whose contents cannot be seen; %s", path, t.Kind(), remedy)
	case reflect.Pointer:
		return checkCopy(t.Elem(), path, seen)
	case reflect.Map:
		if err := checkCopy(t.Key(), path+"[key]", seen); err != nil {
			return err
		}
		return checkCopy(t.Elem(), path+"[]", seen)
	case reflect.Slice, reflect.Array:
		return checkCopy(t.Elem(), path+"[]", seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if leftOut(f) {
				continue
			}
			if err := checkCopy(f.Type, path+"."+f.Name, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// A copyPlan lists the parts of a type that copying its bytes does not save.
type copyPlan struct {
	typ   reflect.Type
	parts []copyPart
	flat  bool      // it is finished, and has no parts
	inner *copyPlan // of an array's elements
}

// A copyPart is a reference, an array that holds some, or else a type that only its own marshaller can copy.
type copyPart struct {
	offset    uintptr
	typ       reflect.Type
	key, elem *copyPlan // elem is nil for the last of those
}

// A copyPlanner keeps the plans that it has begun, so that a recursive type ends.
type copyPlanner map[reflect.Type]*copyPlan

func (c copyPlanner) plan(t reflect.Type) *copyPlan {
	p := c[t]
	if p == nil {
		p = &copyPlan{typ: t}
		c[t] = p
		c.add(p, t, 0)
		p.flat = len(p.parts) == 0
		if t.Kind() == reflect.Array && !encodesItself(t) {
			p.inner = c.plan(t.Elem())
		}
	}
	return p
}

func (c copyPlanner) add(p *copyPlan, t reflect.Type, offset uintptr) {
	switch kind := t.Kind(); {
	case isImmutable(t) || isSync(t) || t.Size() == 0:
	case kind == reflect.Pointer && checkCopy(t, "", map[reflect.Type]bool{}) != nil:
	case encodesItself(t) && checkCopyOfParts(t, "", map[reflect.Type]bool{}) != nil:
		p.parts = append(p.parts, copyPart{offset: offset, typ: t})
	case kind == reflect.Struct:
		for f := range t.Fields() {
			// A field that is left out is followed if it can be.
			if !leftOut(f) || checkCopy(f.Type, "", map[reflect.Type]bool{}) == nil {
				c.add(p, f.Type, offset+f.Offset)
			}
		}
	case kind == reflect.Map:
		p.parts = append(p.parts, copyPart{offset, t, c.plan(t.Key()), c.plan(t.Elem())})
	case isReference(kind) || kind == reflect.Array && !c.plan(t.Elem()).flat:
		p.parts = append(p.parts, copyPart{offset, t, nil, c.plan(t.Elem())})
	}
}

type copySpan struct {
	start unsafe.Pointer
	plan  *copyPlan // nil for a map
	count int
}

// eachPart visits the parts of the span's elements, and in place of an array, the parts of that.
func (s copySpan) eachPart(visit func(p *copyPart, at unsafe.Pointer)) {
	for i := 0; i < s.count && len(s.plan.parts) > 0; i++ {
		for j := range s.plan.parts {
			p := &s.plan.parts[j]
			at := unsafe.Add(s.start, uintptr(i)*s.plan.typ.Size()+p.offset)
			if p.elem != nil && p.typ.Kind() == reflect.Array {
				copySpan{at, p.elem, p.typ.Len()}.eachPart(visit)
			} else {
				visit(p, at)
			}
		}
	}
}

// copies holds what a value's references led to.
type copies struct {
	seen    map[copySpan]bool
	pending []copySpan // each that has been saved, and has parts of its own
	slices  []sliceCopy
	maps    []mapCopy
	encoded []encodedCopy
}

type sliceCopy struct{ live, saved reflect.Value }

type mapCopy struct{ live, keys, elems reflect.Value }

type encodedCopy struct {
	live reflect.Value
	data []byte
}

func (c *copies) save(p *copyPart, at unsafe.Pointer) {
	if p.elem == nil {
		c.encoded = append(c.encoded, encodedCopy{reflect.NewAt(p.typ, at).Elem(), must(programOf(p.typ)).encode(nil, at, 0)})
		return
	}
	to, n, _ := follow(p.typ.Kind(), at)
	span := copySpan{to, p.elem, n}
	if p.key != nil {
		span.plan = nil
	}
	if to == nil || n == 0 || c.seen[span] {
		return
	}
	c.seen[span] = true
	if p.key != nil {
		c.saveMap(p, reflect.NewAt(p.typ, unsafe.Pointer(&to)).Elem())
		return
	}
	live := reflect.SliceAt(p.elem.typ, to, n)
	saved := reflect.MakeSlice(live.Type(), n, n)
	reflect.Copy(saved, live)
	c.slices = append(c.slices, sliceCopy{live, saved})
	c.pending = append(c.pending, span)
}

func (c *copies) saveMap(p *copyPart, live reflect.Value) {
	n := live.Len()
	keys, elems := reflect.MakeSlice(reflect.SliceOf(p.key.typ), n, n), reflect.MakeSlice(reflect.SliceOf(p.elem.typ), n, n)
	for i, entries := 0, live.MapRange(); entries.Next(); i++ {
		keys.Index(i).SetIterKey(entries)
		elems.Index(i).SetIterValue(entries)
	}
	c.maps = append(c.maps, mapCopy{live, keys, elems})
	c.pending = append(c.pending, copySpan{keys.UnsafePointer(), p.key, n}, copySpan{elems.UnsafePointer(), p.elem, n})
}

// restore writes only to what has changed, since other stages may be reading the rest.
func (c *copies) restore() {
	for _, s := range c.slices {
		for i := range s.live.Len() {
			if !sameBytes(s.live.Index(i), s.saved.Index(i)) {
				s.live.Index(i).Set(s.saved.Index(i))
			}
		}
	}
	for _, e := range c.encoded { // before the maps, whose saved elements they may be in
		e.live.SetZero()
		must(programOf(e.live.Type())).decode(&reader{rest: e.data}, e.live.Addr().UnsafePointer(), 0)
	}
	for _, m := range c.maps {
		if m.isUnchanged() {
			continue
		}
		m.live.Clear()
		for i := range m.keys.Len() {
			m.live.SetMapIndex(m.keys.Index(i), m.elems.Index(i))
		}
	}
}

func (m mapCopy) isUnchanged() bool {
	if m.live.Len() != m.keys.Len() {
		return false
	}
	elem := reflect.New(m.elems.Type().Elem()).Elem()
	for i := range m.keys.Len() {
		found := m.live.MapIndex(m.keys.Index(i))
		if !found.IsValid() {
			return false
		}
		elem.Set(found)
		if !sameBytes(elem, m.elems.Index(i)) {
			return false
		}
	}
	return true
}

// sameBytes takes two addressable values of one type.
func sameBytes(a, b reflect.Value) bool {
	size := a.Type().Size()
	return bytes.Equal(unsafe.Slice((*byte)(a.Addr().UnsafePointer()), size), unsafe.Slice((*byte)(b.Addr().UnsafePointer()), size))
}

func (c *copies) reset() {
	// Clearing a map takes time by the most that it has held, so one large state must not slow all the others.
	const mostKept = 256
	if len(c.seen) > mostKept {
		*c = copies{seen: map[copySpan]bool{}}
		return
	}
	clear(c.seen)
	clear(c.pending)
	clear(c.slices)
	clear(c.maps)
	clear(c.encoded)
	c.pending, c.slices, c.maps, c.encoded = c.pending[:0], c.slices[:0], c.maps[:0], c.encoded[:0]
}
