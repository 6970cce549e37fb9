package scenario

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A decoder reads typed values out of nodes. It keeps the first problem, and
// the line of every path, to place the problems that the model finds later.
type decoder struct {
	lines map[string]int
	err   *Error
}

// A value is a node at a path such as "flows[0].every". Its node is nil where
// the key is absent, and it then reads as zero.
type value struct {
	*node
	d    *decoder
	path string
}

func (d *decoder) at(path string, line int, n *node) value {
	d.lines[path] = line
	return value{n, d, path}
}

// line returns the line of path or, where that is absent, of what encloses it.
func (d *decoder) line(path string) int {
	for {
		if line, ok := d.lines[path]; ok {
			return line
		}
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
	}
}

func (v value) given() bool { return v.node != nil }

func (v value) fail(format string, args ...any) { v.failAt(v.d.line(v.path), format, args...) }

func (v value) failAt(line int, format string, args ...any) {
	if v.d.err != nil {
		return
	}
	problem := fmt.Sprintf(format, args...)
	if v.path != "" {
		problem = printable(v.path) + ": " + problem
	}
	v.d.err = &Error{Line: line, Problem: problem}
}

func (v value) expected(what string) {
	found := [...]string{null: "nothing", scalar: strconv.Quote(clip(v.text, 60)), list: "a list", mapping: "a mapping"}
	v.fail("expected %s, found %s", what, found[v.kind])
}

// is reports whether the value is given and of kind k, and fails if it is of another.
func (v value) is(k kind, what string) bool {
	if v.given() && v.kind != k {
		v.expected(what)
	}
	return v.given() && v.d.err == nil
}

// allow fails unless the value is a mapping with none but these keys.
func (v value) allow(keys ...string) {
	if !v.is(mapping, "a mapping with keys such as "+strconv.Quote(keys[0])) {
		return
	}
	for _, f := range v.fields {
		if !slices.Contains(keys, f.key) {
			v.failAt(f.line, "unknown key %q; expected %s", clip(f.key, 60), oneOf(keys))
		}
	}
}

func (v value) get(key string) value {
	path := strings.TrimPrefix(v.path+"."+key, ".")
	if v.given() {
		for _, f := range v.fields {
			if f.key == key {
				return v.d.at(path, f.line, f.value)
			}
		}
	}
	return value{nil, v.d, path}
}

func (v value) need(key string) value {
	child := v.get(key)
	if v.given() && !child.given() {
		v.fail("the key %q is missing", key)
	}
	return child
}

func (v value) list() []value {
	if !v.is(list, "a list") {
		return nil
	}
	items := make([]value, len(v.items))
	for i, item := range v.items {
		items[i] = v.d.at(fmt.Sprintf("%s[%d]", v.path, i), item.line, item)
	}
	return items
}

// byTime yields the entries of a mapping whose keys are times.
func (v value) byTime() iter.Seq2[time.Duration, value] {
	return func(yield func(time.Duration, value) bool) {
		const what = "a mapping from times to numbers, such as {0s: 1, 5ms: 20}"
		if !v.is(mapping, what) {
			return
		} else if len(v.fields) == 0 {
			v.fail("expected %s, found an empty one", what)
		}
		for _, f := range v.fields {
			path := v.path + "." + f.key
			if !yield(v.d.at(path, f.line, &node{kind: scalar, text: f.key}).duration(), v.d.at(path, f.line, f.value)) {
				return
			}
		}
	}
}

func (v value) name() string {
	if !v.is(scalar, "a name") {
		return ""
	}
	if v.text == "" {
		v.expected("a name")
	}
	return v.text
}

// choice returns the value's place among words.
func (v value) choice(words ...string) int {
	if !v.is(scalar, oneOf(words)) {
		return 0
	}
	i := slices.Index(words, strings.ToLower(v.text))
	if i < 0 {
		v.expected(oneOf(words))
	}
	return max(i, 0)
}

func (v value) flag() bool { return v.choice("false", "true") == 1 }

func (v value) number(otherwise float64) float64 {
	if !v.is(scalar, "a number") {
		return otherwise
	}
	x, err := strconv.ParseFloat(strings.ReplaceAll(v.text, "_", ""), 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		v.expected("a number")
		return otherwise
	}
	return x
}

func (v value) atLeast(least, otherwise float64) float64 {
	x := v.number(otherwise)
	if v.given() && x < least {
		v.expected(fmt.Sprintf("a number of %v or more", least))
	}
	return x
}

func (v value) above(floor, otherwise float64) float64 {
	x := v.number(otherwise)
	if v.given() && x <= floor {
		v.expected(fmt.Sprintf("a number above %v", floor))
	}
	return x
}

func (v value) count() int64 {
	x := v.number(0)
	if v.given() && (x < 1 || x > 1e15 || x != math.Trunc(x)) {
		v.expected("a whole number from 1 to 1e15")
		return 0
	}
	return int64(x)
}

// smallCount is a count that the model will bound, kept within any int.
func (v value) smallCount() int { return int(min(v.count(), math.MaxInt32)) }

func (v value) duration() time.Duration {
	const what = "a time with its unit, such as 250us, 1.5ms, 2s or 1h"
	if !v.is(scalar, what) {
		return 0
	}
	// A space may come before a unit, but "1 5s" is not 15s.
	var text strings.Builder
	for word := range strings.FieldsSeq(v.text) {
		if text.Len() > 0 && strings.ContainsAny(word[:1], "0123456789.") && !strings.ContainsAny(text.String()[text.Len()-1:], "smh") {
			text.WriteByte(' ')
		}
		text.WriteString(word)
	}
	d, err := time.ParseDuration(text.String())
	if err != nil {
		v.expected(what)
	} else if d < 0 {
		v.fail("a time cannot be negative, but this is %v", d)
	}
	return d
}

func (v value) positiveDuration() time.Duration {
	d := v.duration()
	if v.given() && d == 0 {
		v.expected("a time of 1ns or more")
	}
	return d
}

func oneOf(words []string) string {
	if len(words) == 1 {
		return words[0]
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
