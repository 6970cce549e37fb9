// Package yamltoken splits YAML into tokens that its parser reads rightly.
package yamltoken

import (
	"slices"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

// Split leaves out comments, and empty documents, at which the parser would stop without a word.
func Split(text string) (kept token.Tokens) {
	tokens := slices.DeleteFunc(lexer.Tokenize(text), func(t *token.Token) bool { return t.Type == token.CommentType })
	isMarker := func(i int) bool {
		return tokens[i].Type == token.DocumentHeaderType || tokens[i].Type == token.DocumentEndType
	}
	for i, t := range tokens {
		if !isMarker(i) || (i+1 == len(tokens) || !isMarker(i+1)) && (len(kept) > 0 || t.Type == token.DocumentHeaderType) {
			kept = append(kept, t)
		}
	}
	return kept
}
