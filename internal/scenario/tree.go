package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/actord/actord/internal/yamltoken"
)

const (
	maxBytes = 1 << 20
	// maxValues counts an alias as all that it stands for.
	maxValues     = 200_000
	tooManyValues = "the scenario is too large: it passes the limit of 200,000 keys and values here"
)

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

// A node is a YAML value with aliases and merges resolved. Scalars stay text
// until their key says what they are, so a flow may be called "no" or "007".
type node struct {
	kind   kind
	line   int
	text   string
	items  []*node
	fields []field
}

type field struct {
	key   string
	line  int
	value *node
}

func parseTree(text []byte) (*node, *Error) {
	source, problem := toUTF8(text)
	if problem != nil {
		return nil, problem
	}
	tokens := yamltoken.Split(source)
	if problem := checkShape(tokens); problem != nil {
		return nil, problem
	}
	file, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		return nil, syntaxError(source, syntax)
	} else if err != nil {
		return nil, &Error{Line: 1, Problem: "not valid YAML or JSON: " + printable(err.Error())}
	}

	b := builder{anchors: map[string]anchor{}}
	var root *node
	for _, document := range file.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); directive || document.Body == nil {
			continue
		}
		if root != nil {
			return nil, &Error{Line: lineOf(document.Body.GetToken()), Problem: "a second YAML document starts here; a file holds one scenario"}
		}
		root = b.build(document.Body)
	}
	if b.err == nil && (root == nil || root.kind == null) {
		return nil, &Error{Line: 1, Problem: `the file is empty; a scenario needs "flows"`}
	}
	return root, b.err
}

// toUTF8 undoes what editors do: byte order marks, UTF-16 and carriage returns.
func toUTF8(text []byte) (string, *Error) {
	newline := []byte("\n")
	if len(text) > maxBytes {
		return "", &Error{Line: 1 + bytes.Count(text[:maxBytes], newline), Problem: "the file is too large: it passes the limit of 1 MiB here"}
	}
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text); err == nil {
		text = decoded
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), newline), []byte("\r"), newline)
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return "", &Error{Line: number, Problem: "this is not UTF-8 text; save the file as UTF-8"}
		}
	}
	return string(text), nil
}

// syntaxError quotes the line, which brings out tabs and other unseen characters.
func syntaxError(source string, syntax yaml.Error) *Error {
	e := &Error{Line: lineOf(syntax.GetToken()), Problem: "not valid YAML or JSON: " + printable(syntax.GetMessage())}
	if lines := strings.Split(source, "\n"); e.Line <= len(lines) {
		e.Problem += fmt.Sprintf(", in %q", clip(strings.Trim(lines[e.Line-1], " "), 60))
	}
	return e
}

func lineOf(t *token.Token) int {
	if t == nil || t.Position == nil {
		return 1
	}
	return max(t.Position.Line, 1)
}

// printable makes text from the file safe, and short enough, for a terminal.
func printable(text string) string {
	quoted := strconv.Quote(clip(text, 300))
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(quoted[1 : len(quoted)-1])
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

type anchor struct {
	value  *node
	values int
	nested bool // it holds an alias
}

// A builder turns the parser's tree into nodes, and keeps the first problem.
type builder struct {
	anchors         map[string]anchor
	values, aliases int
	err             *Error
}

func (b *builder) fail(line int, format string, args ...any) {
	if b.err == nil {
		b.err = &Error{Line: line, Problem: fmt.Sprintf(format, args...)}
	}
}

func (b *builder) count(line, values int) {
	if b.values += values; b.values > maxValues {
		b.fail(line, tooManyValues)
	}
}

func (b *builder) build(from ast.Node) *node {
	if from == nil || b.err != nil {
		return &node{line: 1}
	}
	n := &node{line: lineOf(from.GetToken())}
	b.count(n.line, 1)
	switch from := from.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		values, aliases := b.values, b.aliases
		n = b.build(from.Value)
		b.anchors[b.build(from.Name).text] = anchor{n, b.values - values, b.aliases > aliases}
	case *ast.AliasNode:
		return b.alias(n, b.build(from.Value).text)
	case *ast.MappingKeyNode:
		return b.build(from.Value)
	case *ast.SequenceNode:
		n.kind = list
		for _, item := range from.Values {
			n.items = append(n.items, b.build(item))
		}
	case *ast.MappingNode:
		b.mapping(n, from.Values)
	case *ast.MappingValueNode:
		b.mapping(n, []*ast.MappingValueNode{from})
	case *ast.LiteralNode:
		return b.build(from.Value)
	case *ast.StringNode:
		n.kind, n.text = scalar, from.Value
	case ast.ScalarNode:
		n.kind, n.text = scalar, from.GetToken().Value
	default:
		b.fail(n.line, "expected a value, a list or a mapping")
	}
	return n
}

func (b *builder) alias(n *node, name string) *node {
	b.aliases++
	target, ok := b.anchors[name]
	switch {
	case !ok:
		b.fail(n.line, "the alias %s has no anchor above it", printable("*"+name))
	case target.nested:
		b.fail(n.line, "the alias %s stands for a value that holds aliases; nested aliases are not allowed", printable("*"+name))
	default:
		b.count(n.line, target.values)
		return target.value
	}
	return n
}

func (b *builder) mapping(n *node, pairs []*ast.MappingValueNode) {
	n.kind = mapping
	var merged []*node
	taken := map[string]bool{}
	for _, pair := range pairs {
		key, value := b.build(pair.Key), b.build(pair.Value)
		switch {
		case b.err != nil:
			return
		case pair.Key.IsMergeKey() && value.kind == list:
			merged = append(merged, value.items...)
		case pair.Key.IsMergeKey():
			merged = append(merged, value)
		case key.kind != scalar:
			b.fail(key.line, "a key must be a word")
		case taken[key.text]:
			b.fail(key.line, "the key %q is given twice", clip(key.text, 60))
		default:
			taken[key.text] = true
			n.fields = append(n.fields, field{key.text, key.line, value})
		}
	}
	for _, base := range merged {
		if base.kind != mapping {
			b.fail(base.line, `"<<" can merge only mappings`)
		}
		for _, f := range base.fields {
			if !taken[f.key] {
				taken[f.key] = true
				n.fields = append(n.fields, f)
			}
		}
	}
}
