package project

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	goBlock = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```$")
	anyCode = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	link    = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

// files returns the text of each file with that extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != extension {
			return err
		}
		text, err := os.ReadFile(path)
		texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("found %d %s files; error %v", len(texts), extension, err)
	}
	return texts
}

// bare returns code's lines without their spacing, or the blank ones.
func bare(code string) string {
	lines := []string{""}
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// A snippet is either a whole program, which is compiled here, or a passage of a Go
// file, which is compiled with its package.
func TestEveryGoSnippetIsCompiled(t *testing.T) {
	var sources []string
	for _, code := range files(t, ".go") {
		sources = append(sources, bare(code))
	}
	for page, text := range files(t, ".md") {
		for _, match := range goBlock.FindAllStringSubmatch(text, -1) {
			snippet := match[1]
			passage := bare(snippet)
			if strings.HasPrefix(snippet, "package main") {
				checkProgram(t, page, snippet)
			} else if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, passage) }) {
				t.Errorf("%s has a snippet that is in no Go file; put it in an Example:\n%s", page, snippet)
			}
		}
	}
}

func checkProgram(t *testing.T, page, program string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(path, []byte(program), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), "go", "vet", path).CombinedOutput(); err != nil {
		t.Errorf("%s has a program that does not compile: %v\n%s", page, err, out)
	}
}

// anchors returns the fragments that GitHub gives a page's headings.
func anchors(text string) (fragments []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		fragments = append(fragments, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return fragments
}

func TestEveryLinkLeadsSomewhereAndTheReadmeListsEveryPage(t *testing.T) {
	pages := files(t, ".md")
	readme := pages[filepath.Join(root, "README.md")]
	for page, text := range pages {
		if filepath.Dir(page) == filepath.Join(root, "docs") && !strings.Contains(readme, "(docs/"+filepath.Base(page)+")") {
			t.Errorf("the README does not link to %s", page)
		}
		for _, match := range link.FindAllStringSubmatch(anyCode.ReplaceAllString(text, ""), -1) {
			target, fragment := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || (fragment != "" && !slices.Contains(anchors(pages[target]), fragment)) {
				t.Errorf("%s has a broken link: %s", page, match[0])
			}
		}
	}
}
