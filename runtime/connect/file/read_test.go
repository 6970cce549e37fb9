package file

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/runtime/connect/connecttest"
	"github.com/actord/actord/runtime/flow"
)

func TestTheLogConforms(t *testing.T) {
	for name, kind := range map[string]struct {
		follow bool
		encode func(string) string
	}{"plain": {false, strings.Clone}, "followed": {true, strings.Clone}, "gzip": {false, zipped}} {
		t.Run(name, func(t *testing.T) {
			connecttest.TestLog(t, func(t *testing.T) connecttest.Source[Line, position] {
				p := newPlace(t)
				return connecttest.Source[Line, position]{
					Open: sourceOf(Input{Glob: p.path("*"), Follow: kind.follow, Poll: time.Millisecond}, func(l Line) Line { return l }),
					Append: func(partition int, texts []string) {
						p.add(fmt.Sprint(partition), kind.encode(strings.Join(texts, "\n")+"\n"))
					},
					Text: func(l Line) string { return l.Text },
				}
			})
		})
	}
}

func TestLinesAreReadAsPeopleWriteThem(t *testing.T) {
	long := strings.Repeat("x", 200_000)
	for text, want := range map[string][]string{
		"": nil, "\ufeff": nil, "\n": {""}, "a": {"a"}, "\ufeffa\r\n\r\nb\r\n": {"a", "", "b"},
		"a\x00\xe9\rb\n": {"a\x00\xe9\rb"}, long + "\n" + long: {long, long},
	} {
		for _, encoded := range []string{text, zipped(text), zipped(text[:len(text)/2]) + zipped(text[len(text)/2:])} {
			p := newPlace(t)
			p.add("in", encoded)
			p.add(".hidden", "no\n")
			p.must(os.Mkdir(p.path("directory"), 0o700))
			for range 2 {
				p.must(p.run(p.reading(Input{Glob: "*", MaxLine: len(long)})))
				p.has(want...)
			}
		}
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	whole := zipped("a\nb\n")
	for want, text := range map[string]string{
		`"\r" alone`: "a\rb\r", "UTF-16": "\xff\xfea\x00\n\x00", "zip archive": "PK\x03\x04", "compressed twice": zipped(whole), "cut short": whole[:len(whole)-4],
		"invalid checksum": whole[:len(whole)-8] + "12345678", "line 2 is longer than 30 bytes": "a\n" + strings.Repeat("x", 31) + "\n",
		"line 1 is longer than 30 bytes": strings.Repeat("x", 1<<20),
	} {
		p := newPlace(t)
		p.add("in", text)
		p.mustSay(p.run(p.reading(Input{Glob: "*", MaxLine: 30})), p.path("in"), want)
	}
	for glob, want := range map[string]string{"*.csv": "no file matches", "[": "syntax error", ".": "is a directory"} {
		p := newPlace(t)
		p.mustSay(p.run(p.reading(Input{Glob: glob})), want)
	}
}

func TestAFileThatHasShrunkOrBeenReplacedIsAnErrorUntilItIsPutBack(t *testing.T) {
	lines := strings.Repeat("the same start\n", 1000)
	for want, other := range map[string]string{"shrunk to 5 bytes": "other", "been replaced since 1001 lines": lines + "another end\n"} {
		for _, inPlace := range []bool{true, false} {
			p := newPlace(t)
			p.add("in", lines+"end\n")
			p.must(p.run(p.reading(Input{Glob: "in"})))
			if inPlace {
				p.empty("in")
			} else {
				p.move("in", "old")
			}
			p.add("in", other)
			p.mustSay(p.run(p.reading(Input{Glob: "in"})), p.path("in"), want, "AllowLoss")

			p.remove("in")
			p.add("in", lines+"end\nmore\n")
			if p.must(p.run(p.reading(Input{Glob: "in"}))); len(p.out.Values()) != 1002 {
				t.Fatalf("%d lines were read", len(p.out.Values()))
			}
			p.empty("in")
			p.add("in", "afresh\n")
			if p.must(p.run(p.reading(Input{Glob: "in", AllowLoss: true}))); !slices.Equal(p.out.Values()[1001:], []string{"more", "afresh"}) {
				t.Fatalf("it ends with %q", p.out.Values()[1001:])
			}
		}
	}
}

func TestFilesThatAreRenamedOrCompressedAreNotReadAgain(t *testing.T) {
	p := newPlace(t)
	p.add("a", "1\n")
	p.add("b", "2\n")
	p.add("c", "3\n")
	p.must(p.run(p.reading(Input{Glob: "*"})))
	p.move("a", "done")
	p.add("b.gz", zipped("2\n4\n"))
	p.remove("b")
	p.remove("c")
	p.add("d", "3\n3\n") // which may have the inode of another
	p.must(p.run(p.reading(Input{Glob: "*"})))
	p.has("1", "2", "3", "4", "3", "3")
}

func TestAFileThatGoesBeforeItIsAllReadIsAnError(t *testing.T) {
	p := newPlace(t)
	p.add("a", "1\ntoo long\n")
	p.mustSay(p.run(p.reading(Input{Glob: "*", MaxLine: 1})), "MaxLine")
	p.remove("a")
	p.add("b", "2\n")
	p.mustSay(p.run(p.reading(Input{Glob: "*"})), p.path("a"), "9 bytes still to read")
	p.must(p.run(p.reading(Input{Glob: "*", AllowLoss: true})))
	p.has("1", "2")
}

func TestALastLineMayGetItsEndButNotGrow(t *testing.T) {
	p := newPlace(t)
	for _, more := range []string{"a", "\r\nb"} {
		p.add("in", more)
		p.must(p.run(p.reading(Input{Glob: "in"})))
	}
	p.add("in", "c\n")
	p.mustSay(p.run(p.reading(Input{Glob: "in"})), "line 2 had no end")
	p.has("a", "b")
}

func TestJSONLinesThatCannotBeReadGoToAStreamOfTheirOwn(t *testing.T) {
	p, f := newPlace(t), durableFlow()
	p.add("in", "{\"N\":1}\n\n{\"N\":\nnull\n{\"S\":\"\xe9\"}\n{\"N\":\"2\"}\n {\"N\":3} ")
	values, failures := JSON[struct{ N int }](Read(f, "in", Input{Glob: p.path("in")}), "parse")
	flow.CommitTo(flow.Merge(
		flow.Map(values, "good", func(_ context.Context, v struct{ N int }) (string, error) { return fmt.Sprint(v.N), nil }),
		flow.Map(failures, "bad", func(_ context.Context, v flow.Failure[Line]) (string, error) {
			return fmt.Sprintf("%.14s", strings.TrimPrefix(v.Err, v.Value.File)), nil
		})), "out", p.out.Open)
	p.must(p.run(f))
	p.has("1", "3", ":3: unexpected", ":4: it is null", ":5: it is not ", ":6: json: cann")
}
