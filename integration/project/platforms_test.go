package project

import (
	"bytes"
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actord/actord/internal/race"
)

// listed is what go list says of a package.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

// Of libraries it reads only the declarations, which takes seconds. Compiling them for each system takes minutes.
func TestAllCodeHasTheRightTypesOnOtherSystems(t *testing.T) {
	if race.Enabled {
		t.Skip("it runs none of the code, and the race detector would make it take minutes")
	}
	files(t, ".go") // so that a change to any of them outdates a cached pass
	for _, target := range []string{"windows/amd64", "darwin/arm64", "linux/386"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			system, arch, _ := strings.Cut(target, "/")
			positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
			for _, p := range listFor(t, system, arch) {
				isOurs := strings.HasPrefix(p.ImportPath, module)
				config := types.Config{
					IgnoreFuncBodies: !isOurs, Sizes: types.SizesFor("gc", arch),
					Importer: importerFunc(func(path string) (*types.Package, error) { return checked[cmp.Or(p.ImportMap[path], path)], nil }),
					Error: func(err error) {
						if isOurs {
							t.Error(err)
						}
					},
				}
				if path, _, _ := strings.Cut(p.ImportPath, " "); path != "unsafe" && !strings.HasSuffix(path, ".test") {
					checked[p.ImportPath], _ = config.Check(path, positions, parse(t, positions, p), nil) // its errors have been told
				}
			}
			if checked[module+"runtime"] == nil {
				t.Error("package runtime was not among them")
			}
		})
	}
}

// listFor returns each package after those that it imports.
func listFor(t *testing.T, system, arch string) (all []listed) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-test", "-race=false", "-json=ImportPath,Dir,GoFiles,ImportMap", "./...")
	list.Dir, list.Env, list.Stderr = root, append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0"), t.Output()
	out, err := list.Output()
	for packages := json.NewDecoder(bytes.NewReader(out)); err == nil && packages.More(); {
		all = append(all, listed{})
		err = packages.Decode(&all[len(all)-1])
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func parse(t *testing.T, positions *token.FileSet, p listed) (parsed []*ast.File) {
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, file)
	}
	return parsed
}
