package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	yamlparser "github.com/goccy/go-yaml/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/actord/actord/internal/yamltoken"
)

const (
	maxConfigBytes = 256 << 10
	// maxConfigTokens bounds the parser's time, which grows faster than the file.
	maxConfigTokens = 5000
)

// An entry is a key of the config file, with its values as they were written.
type entry struct {
	key    string
	line   int
	values []string
}

func readConfig(path string) ([]entry, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file: %w", err)
	}
	defer file.Close() //nolint:errcheck // only read
	// Editors on Windows add a byte order mark, or write UTF-16.
	decoded := transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, maxConfigBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file: %w", err)
	}
	if len(text) > maxConfigBytes {
		return nil, fmt.Errorf("%s: a config file holds at most 256 KiB", path)
	}
	entries, line, err := parseConfig(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", path, line, err)
	}
	return entries, nil
}

// parseConfig returns the entries of a YAML mapping, or an error and its line.
func parseConfig(text string) (entries []entry, line int, err error) {
	tokens := yamltoken.Split(text)
	if len(tokens) > maxConfigTokens {
		return nil, tokens[maxConfigTokens].Position.Line, errors.New("a config file holds at most 5,000 keys, values and punctuation marks")
	}
	file, err := yamlparser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return nil, syntax.GetToken().Position.Line, errors.New("not valid YAML: " + syntax.GetMessage())
	} else if err != nil {
		return nil, 1, fmt.Errorf("not valid YAML: %w", err)
	}
	anchors := anchors{}
	for _, document := range file.Docs {
		switch body := document.Body.(type) {
		case nil, *ast.DirectiveNode, *ast.NullNode:
		case *ast.MappingNode:
			for _, pair := range body.Values {
				e := entry{key: pair.Key.GetToken().Value, line: pair.Key.GetToken().Position.Line}
				if e.values, err = anchors.values(pair.Value); err != nil {
					return nil, e.line, fmt.Errorf("%.80s: %w", e.key, err)
				}
				entries = append(entries, e)
			}
		default:
			return nil, body.GetToken().Position.Line, errors.New(`want lines of the form "flag: value"`)
		}
	}
	return entries, 0, nil
}

// anchors holds the values that a file has named so far.
type anchors map[string][]string

// values keeps scalars as text, so that a node may be called "no" or "007".
func (a anchors) values(node ast.Node) (values []string, err error) {
	switch node := node.(type) {
	case nil, *ast.NullNode:
		return nil, nil
	case *ast.AnchorNode:
		values, err = a.values(node.Value)
		a[node.Name.GetToken().Value] = values
		return values, err
	case *ast.AliasNode:
		values, ok := a[node.Value.GetToken().Value]
		if !ok {
			return nil, fmt.Errorf("no anchor %.80q comes before it", node.Value.GetToken().Value)
		}
		return values, nil
	case *ast.TagNode:
		return a.values(node.Value)
	case *ast.LiteralNode:
		return []string{strings.TrimSuffix(node.Value.Value, "\n")}, nil
	case *ast.SequenceNode:
		for _, item := range node.Values {
			one, err := a.values(item)
			if err != nil {
				return nil, err
			} else if len(one) > 1 {
				return nil, errors.New("a list cannot hold lists")
			}
			values = append(values, one...)
		}
		return values, nil
	case ast.ScalarNode:
		return []string{node.GetToken().Value}, nil
	}
	return nil, errors.New("want a value or a list; keys are the names of flags, and do not nest")
}
