package scenario

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed builtin/*.yaml
var builtins embed.FS

// Builtins returns the names of the scenarios that ship in the binary.
func Builtins() []string {
	entries, _ := fs.ReadDir(builtins, "builtin") // embedded, so it is there
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	return names
}

// Builtin returns the text of a built-in scenario. Its first line is a comment
// that sums it up.
func Builtin(name string) ([]byte, bool) {
	text, err := builtins.ReadFile("builtin/" + name + ".yaml")
	return text, err == nil
}
