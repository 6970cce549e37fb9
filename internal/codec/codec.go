package codec

import (
	"fmt"
	"reflect"
	"sync"
	"unsafe"
)

// A Codec encodes and decodes values of one type. It is safe for concurrent use.
type Codec[T any] struct{ program *program }

// For returns the codec of T, or an error naming the part of T that would not
// survive the trip.
func For[T any]() (Codec[T], error) {
	p, err := programOf(reflect.TypeFor[T]())
	return Codec[T]{p}, err
}

// Check returns the error that [For] would.
func Check(t reflect.Type) error {
	_, err := programOf(t)
	return err
}

var compiled sync.Map // of reflect.Type to *program

func programOf(t reflect.Type) (*program, error) {
	if p, ok := compiled.Load(t); ok {
		return p.(*program), nil
	}
	p, err := compiler{}.compile(t, t.String())
	if err != nil {
		return nil, err
	}
	p.mayShare = !p.alwaysTree()
	p.marshals = p.has(hasOwnEncoding)
	p.fragileKeys = p.reachesFragileKey(map[*program]bool{})
	p.schema = sync.OnceValue(func() *Schema { return SchemaOf(t) })
	compiled.Store(t, p)
	return p, nil
}

// Append appends *v to b. What is shared within it will be when it is decoded. That goes
// for a pointer into *v itself too, as long as what it is decoded into is not then copied.
func (c Codec[T]) Append(b []byte, v *T) (_ []byte, err error) {
	defer explain("encoding", c.program.typ, &err)
	if c.program.mayShare && !c.program.isTree(unsafe.Pointer(v)) {
		return c.program.encodeGraph(b, unsafe.Pointer(v)), nil
	}
	return c.program.encode(b, unsafe.Pointer(v), 0), nil
}

// Decode reads one value from the front of data into *v, which must be zero,
// and returns the bytes after it.
func (c Codec[T]) Decode(data []byte, v *T) (rest []byte, err error) {
	defer explain("decoding", c.program.typ, &err)
	r := reader{rest: data}
	if !c.program.mayShare {
		c.program.decode(&r, unsafe.Pointer(v), 0)
	} else if !asTree(func() { c.program.decode(&r, unsafe.Pointer(v), 0) }) {
		graph := &reader{rest: r.rest} // so that r need not be on the heap
		c.program.schema().decodeGraph(graph, reflect.ValueOf(v).Elem())
		return graph.rest, nil
	}
	return r.rest, nil
}

// explain is deferred to turn a fault, or the panic of a type's own marshaller, into *err.
func explain(doing string, what fmt.Stringer, err *error) {
	switch p := recover().(type) {
	case nil:
	case fault:
		*err = fmt.Errorf("%s %v: %w", doing, what, p.error)
	default:
		*err = fmt.Errorf("%s %v: panic: %v", doing, what, p)
	}
}

// Marshal encodes one value.
func Marshal[T any](v T) ([]byte, error) {
	c, err := For[T]()
	if err != nil {
		return nil, err
	}
	return c.Append(nil, &v)
}

// Unmarshal decodes what [Marshal] returned.
func Unmarshal[T any](data []byte) (v T, err error) {
	c, err := For[T]()
	if err != nil {
		return v, err
	}
	if data, err = c.Decode(data, &v); len(data) > 0 {
		err = fmt.Errorf("decoding %T: %d bytes left over", v, len(data))
	}
	return v, err
}
