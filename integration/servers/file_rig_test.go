package servers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/runtime/connect/file"
	"github.com/actord/actord/runtime/flow"
)

// fileRig follows a file that grows or, as "files", slowly reads one for each feed, and ends.
type fileRig rig

func (fileRig) setUp(*testing.T)     {}
func (fileRig) isCommit([]byte) bool { return false }

func (r fileRig) feed(t *testing.T, words []string) {
	if r.Server == "files" {
		check(t, os.WriteFile(filepath.Join(r.Dir, unique()+".words"), []byte(strings.Join(words, "\n")), 0o600))
	} else {
		sqlRig(r).feed(t, words)
	}
}

func (r fileRig) source(f *flow.Flow) flow.Stream[string] {
	if r.Server != "files" {
		return sqlRig(r).source(f)
	}
	return flow.Filter(file.Lines(f, "in", filepath.Join(r.Dir, "*.words"), flow.Queue(8)), "slow", func(string) bool {
		time.Sleep(2 * time.Millisecond)
		return true
	}, flow.Queue(8))
}

func (r fileRig) sink(counts flow.Stream[string], _ *replyLoser) {
	file.Write(counts, "out", filepath.Join(r.Dir, "out"))
}

func (r fileRig) output(*testing.T) (lines []string) {
	for _, name := range must(filepath.Glob(filepath.Join(r.Dir, "out", "[0-9]*"))) {
		for line := range strings.Lines(string(must(os.ReadFile(name)))) {
			if text, isWhole := strings.CutSuffix(line, "\n"); isWhole {
				lines = append(lines, text)
			}
		}
	}
	return lines
}
