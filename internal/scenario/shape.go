package scenario

import (
	"fmt"

	"github.com/goccy/go-yaml/token"
)

// maxKeys bounds one mapping. Only "servers" has more than a dozen keys.
const maxKeys = 4096

// checkShape refuses deep nesting and very wide mappings before the parser
// sees them, since its time and memory grow with the square of either.
func checkShape(tokens token.Tokens) *Error {
	type level struct{ column, keys int }
	var block []level // open block collections, by indentation
	var brackets, prefixes int
	enter := func(column int) *level {
		for len(block) > 0 && block[len(block)-1].column > column {
			block = block[:len(block)-1]
		}
		if len(block) == 0 || block[len(block)-1].column < column {
			block = append(block, level{column: column})
		}
		return &block[len(block)-1]
	}
	for i, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			enter(t.Position.Column)
		case token.MappingValueType:
			if brackets == 0 && i > 0 {
				keys := &enter(tokens[i-1].Position.Column).keys
				if *keys++; *keys > maxKeys {
					return &Error{Line: lineOf(t), Problem: fmt.Sprintf("a mapping has more than %d keys", maxKeys)}
				}
			}
		}
		// Tags and anchors nest too, when one follows another.
		if t.Type == token.TagType || t.Type == token.AnchorType {
			prefixes++
		} else if i == 0 || tokens[i-1].Type != token.AnchorType {
			prefixes = 0
		}
		if len(block)+brackets+prefixes > maxDepth {
			return &Error{Line: lineOf(t), Problem: fmt.Sprintf("values are nested more than %d deep", maxDepth)}
		}
	}
	return nil
}
