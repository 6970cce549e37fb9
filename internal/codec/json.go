package codec

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendJSON appends, as JSON, the value of s at the front of data, and returns the bytes after that.
//
// A value that has shared parts is {"blocks":[...]}. Each of those is a map or a list, and the first holds the value itself. A
// reference is then an object with its "block", the "path" in that (an index, and then fields and indexes in turn), and a slice's "length".
func (s *Schema) AppendJSON(b, data []byte) (_, rest []byte, err error) {
	defer explain("printing", s, &err)
	p := newPrinter(&reader{rest: data})
	p.out = b
	if !asTree(func() { p.print(s, 0) }) {
		p.out = b
		p.printGraph(s)
	}
	return p.out, p.rest, nil
}

func (p *printer) printGraph(root *Schema) {
	p.graph = p.readGraph(root)
	rest := p.rest
	p.out = append(p.out, `{"blocks":`...)
	p.each("[]", len(p.graph.blocks), func(i int) {
		b := p.graph.blocks[i]
		p.rest = b.content
		if b.isMap {
			p.printIndirect(b.schema, b.count, 0)
		} else {
			p.each("[]", b.count, func(int) { p.print(b.schema, 0) })
		}
	})
	p.out = append(p.out, '}')
	p.rest = rest
}

func (p *printer) printReference(kind reflect.Kind) {
	ref := p.reference(kind)
	switch ref.tag {
	case nilReference:
		p.out = append(p.out, "null"...)
		return
	case emptyReference:
		p.out = fmt.Appendf(p.out, `{"length":%d}`, ref.length)
		return
	}
	p.out = fmt.Appendf(p.out, `{"block":%d`, ref.tag-firstBlock)
	if kind != reflect.Map {
		p.out = append(p.out, `,"path":`...)
		p.printPath(p.graph.blocks[ref.tag-firstBlock].schema, ref.path)
	}
	if kind == reflect.Slice {
		p.out = fmt.Appendf(p.out, `,"length":%d`, ref.length)
	}
	p.out = append(p.out, '}')
}

func (p *printer) printPath(s *Schema, path []int) {
	p.each("[]", len(path), func(i int) {
		if i%2 == 0 {
			p.out = strconv.AppendInt(p.out, int64(path[i]), 10)
			return
		}
		for depth := 0; s.kind == reflect.Array && depth < maxDepth; depth++ {
			s = s.Parts[0].target()
		}
		if s.kind != reflect.Struct || path[i] > len(s.Parts) {
			panic(errBadReference)
		}
		field := s.Parts[path[i]-1]
		p.out = AppendString(p.out, field.Field)
		s = field.target()
	})
}

type printer struct {
	*reader
	out   []byte
	steps int // left, since a few bytes can stand for any number of empty structs
}

func newPrinter(r *reader) *printer {
	return &printer{reader: r, steps: 1<<20 + 64*min(len(r.rest), 1<<24)}
}

func (p *printer) print(s *Schema, depth int) {
	if p.steps--; depth > maxSchemaDepth || p.steps < 0 {
		panic(fault{errors.New("it is too large")})
	}
	switch s = s.target(); s.kind {
	case reflect.Struct:
		p.each("{}", len(s.Parts), func(i int) {
			p.out = append(AppendString(p.out, s.Parts[i].Field), ':')
			p.print(s.Parts[i], depth+1)
		})
	case reflect.Array:
		p.each("[]", s.Length, func(int) { p.print(s.Parts[0], depth+1) })
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if p.graph != nil {
			p.printReference(s.kind)
		} else {
			p.printIndirect(s, p.length(false), depth+1)
		}
	default:
		p.printLeaf(s.kind)
	}
}

func (p *printer) each(brackets string, n int, one func(int)) {
	p.out = append(p.out, brackets[0])
	for i := range n {
		if i > 0 {
			p.out = append(p.out, ',')
		}
		one(i)
	}
	p.out = append(p.out, brackets[1])
}

func (p *printer) printIndirect(s *Schema, n, depth int) {
	switch first := s.Parts[0]; {
	case n < 0:
		p.out = append(p.out, "null"...)
	case s.kind == reflect.Pointer:
		p.print(first, depth)
	case s.kind == reflect.Slice && first.kind == reflect.Uint8:
		p.printBytes(p.take(uint64(n)))
	case s.kind == reflect.Slice:
		p.each("[]", n, func(int) { p.print(first, depth) })
	case first.kind == reflect.String:
		p.each("{}", n, func(int) {
			p.print(first, depth)
			p.out = append(p.out, ':')
			p.print(s.Parts[1], depth)
		})
	default:
		p.each("[]", n, func(int) { p.each("[]", 2, func(i int) { p.print(s.Parts[i], depth) }) })
	}
}

func (p *printer) printLeaf(kind reflect.Kind) {
	switch kind {
	case reflect.Bool:
		p.out = strconv.AppendBool(p.out, p.unsigned(1) == 1)
	case reflect.Int8:
		p.out = strconv.AppendInt(p.out, int64(int8(p.take(1)[0])), 10)
	case reflect.Uint8:
		p.out = strconv.AppendInt(p.out, int64(p.take(1)[0]), 10)
	case reflect.Int16, reflect.Int32, reflect.Int64:
		p.out = strconv.AppendInt(p.out, p.signed(math.MaxUint64), 10)
	case reflect.Uint16, reflect.Uint32, reflect.Uint64:
		p.out = strconv.AppendUint(p.out, p.unsigned(math.MaxUint64), 10)
	case reflect.Float32:
		p.printFloat(float64(math.Float32frombits(binary.LittleEndian.Uint32(p.take(4)))), 32)
	case reflect.Float64:
		p.printFloat(math.Float64frombits(p.float()), 64)
	case reflect.Complex64:
		p.each("[]", 2, func(int) { p.printLeaf(reflect.Float32) })
	case reflect.Complex128:
		p.each("[]", 2, func(int) { p.printLeaf(reflect.Float64) })
	case reflect.String:
		p.out = AppendString(p.out, string(p.text()))
	case timeKind:
		p.out = AppendString(p.out, p.time().Format(time.RFC3339Nano))
	case bigIntKind:
		n := new(big.Int)
		must(0, n.GobDecode(p.text()))
		p.out = n.Append(p.out, 10)
	default:
		p.printBytes(p.text())
	}
}

func (p *printer) printBytes(data []byte) {
	p.out = append(base64.StdEncoding.AppendEncode(append(p.out, '"'), data), '"')
}

func (p *printer) printFloat(f float64, bits int) {
	format := byte('f')
	if size := math.Abs(f); size >= 1e21 || size < 1e-6 && size > 0 {
		format = 'e'
	}
	if math.IsNaN(f) || math.IsInf(f, 0) {
		p.out = AppendString(p.out, fmt.Sprint(f))
	} else {
		p.out = strconv.AppendFloat(p.out, f, format, -1, bits)
	}
}

// AppendString appends a JSON string. Unlike package json, it escapes all that a terminal might act on.
func AppendString(b []byte, text string) []byte {
	b = append(b, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case unicode.IsGraphic(r):
			b = utf8.AppendRune(b, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, `\u%04x`, unit)
			}
		}
	}
	return append(b, '"')
}
