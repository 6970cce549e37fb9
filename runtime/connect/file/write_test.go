package file

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime/connect/connecttest"
	"github.com/actord/actord/runtime/flow"
)

func (p *place) files() map[string]string {
	files := map[string]string{}
	paths, _ := filepath.Glob(p.path("[^.]*"))
	for _, path := range paths {
		files[filepath.Base(path)] = p.read(filepath.Base(path))
	}
	return files
}

func (p *place) hasFiles(want map[string]string) {
	if p.Helper(); !maps.Equal(p.files(), want) {
		p.Fatalf("got %q, want %q", p.files(), want)
	}
}

func (p *place) writing(out Output, lines ...string) *flow.Flow {
	f := durableFlow()
	out.Dir = p.dir
	WriteTo(flow.FromSlice(f, "in", lines), "out", out)
	return f
}

func TestTheWriterConforms(t *testing.T) {
	connecttest.TestCommitter(t, func(t *testing.T) connecttest.Destination[string] {
		p := newPlace(t)
		texts := func() (texts []string) {
			for _, name := range slices.Sorted(maps.Keys(p.files())) {
				texts = append(texts, strings.Fields(p.read(name))...)
			}
			return texts
		}
		removeMarker := func() { p.remove(markerName) }
		return connecttest.Destination[string]{Open: Output{Dir: p.dir, MaxSize: 9}.open, Value: strings.Clone, Texts: texts, RemoveMarker: removeMarker}
	})
}

func TestFilesRollBySize(t *testing.T) {
	p, out := newPlace(t), Output{MaxSize: 6, Header: "h", Extension: ".csv"}
	p.add("00000007.txt", "from before\n")
	p.must(p.run(p.writing(out, "a")))
	p.must(p.run(p.writing(out, "a", "b", "c", "too long", "")))
	p.hasFiles(map[string]string{
		"00000007.txt": "from before\n", "00000008.csv": "h\na\nb\n", "00000009.csv": "h\nc\n", "00000010.csv": "h\ntoo long\n", "00000011.csv": "h\n\n",
	})
}

func TestFilesRollByAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, lines := newPlace(t), []string{"a", "b", "c", "d"}
		for i := range lines {
			p.must(p.run(p.writing(Output{MaxAge: time.Hour}, lines[:i+1]...)))
			time.Sleep(25 * time.Minute)
		}
		p.hasFiles(map[string]string{"00000001.txt": "a\nb\nc\n", "00000002.txt": "d\n"})
	})
}

func TestAFileMayBeTakenAway(t *testing.T) {
	p := newPlace(t)
	p.must(p.run(p.writing(Output{}, "a")))
	p.remove("00000001.txt")
	p.must(p.run(p.writing(Output{}, "a", "b")))
	p.hasFiles(map[string]string{"00000002.txt": "b\n"})
}

func TestATornCommitIsFinishedInTheLayoutThatItBeganIn(t *testing.T) {
	p := newPlace(t)
	commit := func(out Output, after, next uint64, lines ...string) {
		out.Dir = p.dir
		w := out.open(flow.Site{Durable: true})
		p.must(w.Fence(t.Context()))
		p.must(w.Commit(t.Context(), flow.Commit[string]{Values: lines, After: flow.Marker{Checkpoint: after}, Marker: flow.Marker{Checkpoint: next}}))
		p.must(w.Close())
	}
	commit(Output{}, 0, 1, "a")
	p.add("00000001.txt", "b\n\x00")
	commit(Output{Extension: ".log"}, 1, 2, "b", "c")
	commit(Output{Extension: ".log"}, 2, 3, "d")
	p.hasFiles(map[string]string{"00000001.txt": "a\nb\nc\n", "00000002.log": "d\n"})
}

func TestWhatCannotBeWrittenIsNamedAndNothingIsOverwritten(t *testing.T) {
	p := newPlace(t)
	p.mustSay(p.run(p.writing(Output{}, "two\nlines")), "line break", `"two"`)
	p.mustSay(p.run(p.writing(Output{Extension: "/x"}, "a")), "Extension")
	p.must(p.run(p.writing(Output{}, "a")))
	p.add("00000001.txt", "by hand\n")
	p.mustSay(p.run(p.writing(Output{}, "a", "b")), "00000001.txt has lines that this state did not write")
	p.move("00000001.txt", "kept")
	p.must(p.run(p.writing(Output{}, "a", "b")))
	p.hasFiles(map[string]string{"kept": "a\nby hand\n", "00000002.txt": "b\n"})

	other := newPlace(t)
	other.dir = p.dir
	other.mustSay(other.run(other.writing(Output{}, "x")), p.dir, "other state")
	other.dir = p.path("kept")
	other.mustSay(other.run(other.writing(Output{}, "x")), "not a directory")
	p.add(markerName, "}")
	p.mustSay(p.run(p.writing(Output{}, "a", "b")), ".marker is damaged")
}

func TestTwoSinksCannotShareADirectory(t *testing.T) {
	p, f := newPlace(t), durableFlow()
	in := flow.FromSlice(f, "in", []string{"a"})
	Write(in, "one", p.dir)
	Write(in, "two", p.dir)
	p.mustSay(p.run(f), p.dir, "in use")
}
