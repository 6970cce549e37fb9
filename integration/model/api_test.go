package model_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// excused are the names of package flow that no scenario uses, each with the reason.
var excused = map[string]string{
	"On":      "it needs a cluster, and a scenario has one node; integration/durable plays random histories across nodes",
	"Resumes": "it only has Deploy refuse a flow, and changes no result of one that runs",
}

// TestEveryOperatorAndOptionIsGeneratedOrExcused fails when package flow gets a function or a constant that the model does not know.
func TestEveryOperatorAndOptionIsGeneratedOrExcused(t *testing.T) {
	used := map[string]bool{}
	for _, file := range parseFiles(t, ".") {
		ast.Inspect(file, func(n ast.Node) bool {
			if selector, ok := n.(*ast.SelectorExpr); ok {
				if pkg, ok := selector.X.(*ast.Ident); ok && pkg.Name == "flow" {
					used[selector.Sel.Name] = true
				}
			}
			return true
		})
	}
	names := exportedNames(t, "../../runtime/flow")
	for _, name := range names {
		switch {
		case !used[name] && excused[name] == "":
			t.Errorf("no scenario uses flow.%s; add it to an operator or to the builder's options, or excuse it with a reason", name)
		case used[name] && excused[name] != "":
			t.Errorf("flow.%s is generated, so it needs no excuse", name)
		}
	}
	for name := range excused {
		if !slices.Contains(names, name) {
			t.Errorf("flow.%s is excused, but package flow does not have it", name)
		}
	}
}

// TestTheUsualSeedsDrawEverything fails if an operator or a trait is so rare, or so hard to suit, that it is seldom tried.
func TestTheUsualSeedsDrawEverything(t *testing.T) {
	drawn, given := map[*operator]bool{}, map[trait]bool{}
	for seed := range uint64(seedsUnderRace) {
		for _, s := range drawScenario(seed + 1).steps {
			drawn[s.operator] = true
			for _, t := range s.traits {
				given[t] = true
			}
		}
	}
	for _, op := range slices.Concat(sources, operators) {
		if !drawn[op] {
			t.Errorf("no graph has the operator %q", op.name)
		}
	}
	for _, trait := range traits {
		if !given[trait] {
			t.Errorf("no step has the trait %q", trait)
		}
	}
}

// exportedNames returns the functions and constants of the package in a directory.
func exportedNames(t *testing.T, dir string) (names []string) {
	for path, file := range parseFiles(t, dir) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for _, declaration := range file.Decls {
			names = append(names, declaredBy(declaration)...)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !ast.IsExported(name) })
}

func declaredBy(declaration ast.Decl) (names []string) {
	if function, ok := declaration.(*ast.FuncDecl); ok && function.Recv == nil {
		return []string{function.Name.Name}
	}
	if group, ok := declaration.(*ast.GenDecl); ok && group.Tok == token.CONST {
		for _, spec := range group.Specs {
			for _, name := range spec.(*ast.ValueSpec).Names {
				names = append(names, name.Name)
			}
		}
	}
	return names
}

func parseFiles(t *testing.T, dir string) map[string]*ast.File {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no Go files (error: %v)", dir, err)
	}
	files := map[string]*ast.File{}
	for _, path := range paths {
		files[path], err = parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}
