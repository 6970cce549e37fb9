package scenario

import (
	"fmt"

	"github.com/goccy/go-yaml/token"
)

// The parser's time or memory grows with the square of each of these.
const (
	maxDepth = 16
	maxKeys  = 4096 // in one mapping; only "servers" has more than a dozen
	maxEmpty = 1000 // values left out, in the whole file
	maxWord  = 128  // bytes in a key or a value
)

// checkShape refuses, from the tokens alone, a file that would be slow to parse.
func checkShape(tokens token.Tokens) *Error {
	var s shape
	for i, t := range tokens {
		before, after := t, t
		if i > 0 {
			before = tokens[i-1]
		}
		if i+1 < len(tokens) {
			after = tokens[i+1]
		}
		s.add(before, t, after)
		if problem := s.problem(t); problem != "" {
			return &Error{Line: lineOf(t), Problem: problem}
		}
	}
	return nil
}

// A shape is what is known of a file from its tokens so far.
type shape struct {
	blocks        []block // those that are open, by indentation
	brackets      []bracket
	anchors       int // anchors in a row, which nest too
	values, empty int
}

type block struct{ column, keys int }

type bracket struct{ mapping, hasValue bool }

func (s *shape) add(before, t, after *token.Token) {
	switch t.Type {
	case token.SequenceStartType, token.MappingStartType:
		s.brackets = append(s.brackets, bracket{mapping: t.Type == token.MappingStartType})
		s.values++
	case token.SequenceEndType, token.MappingEndType:
		s.brackets = s.brackets[:max(len(s.brackets)-1, 0)]
	case token.CollectEntryType:
		if last := len(s.brackets) - 1; last >= 0 {
			if s.brackets[last].mapping && !s.brackets[last].hasValue {
				s.empty++
			}
			s.brackets[last].hasValue = false
		}
	case token.SequenceEntryType, token.MappingKeyType:
		s.enter(t.Position.Column)
		s.expectValue(t, after)
	case token.MappingValueType:
		if last := len(s.brackets) - 1; last >= 0 {
			s.brackets[last].hasValue = true
		} else {
			s.enter(before.Position.Column).keys++
		}
		s.expectValue(before, after)
	default:
		s.values++
	}
	if t.Type == token.AnchorType {
		s.anchors++
	} else if before.Type != token.AnchorType {
		s.anchors = 0
	}
}

func (s *shape) enter(column int) *block {
	for len(s.blocks) > 0 && s.blocks[len(s.blocks)-1].column > column {
		s.blocks = s.blocks[:len(s.blocks)-1]
	}
	if len(s.blocks) == 0 || s.blocks[len(s.blocks)-1].column < column {
		s.blocks = append(s.blocks, block{column: column})
	}
	return &s.blocks[len(s.blocks)-1]
}

// expectValue counts an empty value unless next starts one for owner, a key or a dash.
func (s *shape) expectValue(owner, next *token.Token) {
	indent := next.Position.Column - owner.Position.Column
	if next.Type == token.SequenceEntryType && owner.Type != token.SequenceEntryType {
		indent++ // a list may stand right below its key
	}
	closes := next.Type == token.CollectEntryType || next.Type == token.MappingEndType || next.Type == token.SequenceEndType
	if closes || len(s.brackets) == 0 && next.Position.Line > owner.Position.Line && indent <= 0 {
		s.empty++
	}
}

func (s *shape) problem(t *token.Token) string {
	switch {
	case len(t.Value) > maxWord:
		return fmt.Sprintf("%q is longer than the %d bytes that a key or a value may have", clip(t.Value, 30), maxWord)
	case t.Type == token.TagType:
		return fmt.Sprintf("%q is a YAML tag, which a scenario has no use for; remove it, or put the value in quotes", t.Value)
	case len(s.blocks)+len(s.brackets)+s.anchors > maxDepth:
		return fmt.Sprintf("values are nested more than %d deep", maxDepth)
	case len(s.blocks) > 0 && s.blocks[len(s.blocks)-1].keys > maxKeys:
		return fmt.Sprintf("a mapping has more than %d keys", maxKeys)
	case s.empty > maxEmpty:
		return fmt.Sprintf("more than %d values are left empty", maxEmpty)
	case s.values > maxValues:
		return tooManyValues
	}
	return ""
}
