package project

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const listing = "testdata/api.txt"

var update = flag.Bool("update", false, "rewrite "+listing)

func TestPublicAPIIsAsListed(t *testing.T) {
	files(t, ".go") // so that a change to any of them outdates a cached pass
	var have []string
	for _, pkg := range publicPackages(t) {
		for _, line := range exported(pkg) {
			have = append(have, strings.TrimPrefix(pkg.Path(), module)+": "+line)
			if strings.Contains(line, module) {
				t.Errorf("%s shows a type that is not public: %s", pkg.Name(), line)
			}
		}
	}
	slices.Sort(have)
	if *update {
		if err := os.WriteFile(listing, []byte(strings.Join(have, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(listing)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if lines := missing(listed, have); lines != "" {
		t.Errorf("these were removed or changed, which breaks the programs that use them:\n%s", lines)
	}
	if lines := missing(have, listed); lines != "" {
		t.Errorf("these are new; unexport them or, to promise them for good, run go test ./integration/project -run API -update:\n%s", lines)
	}
}

func missing(lines, from []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(from, line) }), "\n")
}

// isPrivate reports whether a package is ours, and not for programs to import.
func isPrivate(path string) bool {
	ours, ok := strings.CutPrefix(path, module)
	return ok && (under(ours, "internal", "actors") || strings.Contains(ours, "/internal/"))
}

// publicPackages reads the types of the public packages from the compiler's output.
func publicPackages(t *testing.T) (packages []*types.Package) {
	t.Helper()
	var paths []string
	for _, pkg := range slices.Concat(layers...) {
		if !isPrivate(module + pkg) {
			paths = append(paths, module+pkg)
		}
	}
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-export", "-f", "{{.Export}}"}, paths...)...)
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	compiled := strings.Split(string(out), "\n")
	reader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[slices.Index(paths, path)])
	})
	for _, path := range paths {
		pkg, err := reader.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, pkg)
	}
	return packages
}

// exported returns a line for each exported name, field and method of a package.
func exported(pkg *types.Package) (lines []string) {
	qualify := func(other *types.Package) string {
		if other == pkg {
			return ""
		} else if isPrivate(other.Path()) {
			return other.Path()
		}
		return other.Name()
	}
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); !object.Exported() {
			continue
		} else if constant, ok := object.(*types.Const); ok {
			lines = append(lines, types.ObjectString(object, qualify)+" = "+constant.Val().ExactString())
		} else if named, ok := object.Type().(*types.Named); ok && named.Obj() == object {
			lines = append(lines, typeLines(named, qualify)...)
		} else {
			lines = append(lines, types.ObjectString(object, qualify))
		}
	}
	return lines
}

func fieldLines(owner string, s *types.Struct, qualify types.Qualifier) (lines []string) {
	for i := range s.NumFields() {
		field, sort := s.Field(i), "field"
		if field.Embedded() {
			sort = "embedded field"
		}
		if field.Exported() {
			line := fmt.Sprintf("type %s, %s %s %s %s", owner, sort, field.Name(), types.TypeString(field.Type(), qualify), s.Tag(i))
			lines = append(lines, strings.TrimSpace(line))
		} else if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			lines = append(lines, fieldLines(owner, inner, qualify)...) // its fields show through
		}
	}
	return lines
}

func typeLines(named *types.Named, qualify types.Qualifier) (lines []string) {
	name, kind := named.Obj().Name(), types.TypeString(named.Underlying(), qualify)
	if s, ok := named.Underlying().(*types.Struct); ok {
		kind, lines = "struct", fieldLines(name, s, qualify)
	}
	onValue := types.NewMethodSet(named)
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if m := method.Obj(); m.Exported() {
			sort := "method"
			if onValue.Lookup(m.Pkg(), m.Name()) == nil {
				sort = "pointer method"
			}
			lines = append(lines, fmt.Sprintf("type %s, %s %s%s", name, sort, m.Name(), strings.TrimPrefix(types.TypeString(m.Type(), qualify), "func")))
		}
	}
	return append(lines, "type "+types.TypeString(named, qualify)+" "+kind)
}
