package file

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/actord/actord/internal/disk"
	"github.com/actord/actord/internal/disk/disktest"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// smallDisk takes so many more bytes, and syncs nothing. One that kills ends the commit there, with no chance to tidy up.
type smallDisk struct {
	disk.Disk
	room  int
	kills bool
}

type smallFile struct {
	disk.File
	disk *smallDisk
}

var errKilled = errors.New("killed")

func (*smallDisk) SyncDir(string) error { return nil }
func (smallFile) Sync() error           { return nil }

func (d *smallDisk) WriteAt(path string, offset int64) (disk.File, error) {
	file, err := d.Disk.WriteAt(path, offset)
	return smallFile{file, d}, err
}

func (f smallFile) Write(b []byte) (int, error) {
	n, err := f.File.Write(b[:min(len(b), f.disk.room)])
	f.disk.room -= n
	if err != nil || n == len(b) {
		return n, err
	}
	if f.disk.kills {
		panic(errors.Join(errKilled, f.Close()))
	}
	return n, syscall.ENOSPC
}

func tryCommit(t *testing.T, w *writer, c flow.Commit[string]) (err error) {
	defer func() {
		if killed := recover(); killed != nil {
			err = killed.(error)
		}
	}()
	if err := w.Fence(t.Context()); err != nil {
		return err
	}
	return w.Commit(t.Context(), c)
}

func TestFilesMayBeTakenAwayAtAnyByteOfACommit(t *testing.T) {
	lines := []string{"aa", "bb", "cc", "dd", "ee", "ff"}
	for _, how := range []string{"killed", "full", "full, and not durable"} {
		for room := range 24 {
			p, archive := newPlace(t), newPlace(t)
			d := &smallDisk{Disk: disk.System, room: 1 << 20, kills: how == "killed"}
			site := flow.Site{Durable: how != "full, and not durable"}
			open := func() *writer {
				w := Output{Dir: p.dir, Header: "h", MaxSize: 11, MaxAge: time.Hour}.open(site).(*writer)
				w.disk = d
				return w
			}
			var first, second flow.Marker
			if site.Durable {
				first, second = flow.Marker{Checkpoint: 1}, flow.Marker{Checkpoint: 1, Checksum: 1}
			}
			w := open()
			p.must(tryCommit(t, w, flow.Commit[string]{Values: lines[:1], Marker: first}))
			commit := flow.Commit[string]{Values: lines[1:], After: first, Marker: second}
			for attempt, room := range []int{room, 4, 1 << 20} {
				d.room = room
				err := tryCommit(t, w, commit)
				if d.kills {
					p.must(w.Close())
					w = open()
				}
				if !site.Durable {
					commit.At = commit.At.Add(24 * time.Hour)
				}
				for name := range p.files() {
					p.must(os.Rename(p.path(name), archive.path(fmt.Sprint(name, attempt))))
				}
				if err == nil {
					break
				}
			}
			p.must(w.Close())

			var got []string
			for _, text := range archive.files() {
				if text != "" && (!strings.HasPrefix(text, "h\n") || !strings.HasSuffix(text, "\n")) {
					t.Errorf("%s after %d bytes: a file has %q", how, room, text)
				}
				got = append(got, strings.Fields(strings.TrimPrefix(text, "h\n"))...)
			}
			slices.Sort(got)
			if traces, _ := filepath.Glob(p.path(tracePrefix + "*")); !slices.Equal(got, lines) || len(traces) > 0 {
				t.Errorf("%s after %d bytes: got %q, and the traces %q", how, room, archive.files(), traces)
			}
		}
	}
}

func TestWithoutHardLinksAFileThatIsTakenMidCommitStopsTheJob(t *testing.T) {
	p, memory := newPlace(t), disktest.New(t, 0)
	d := &smallDisk{Disk: memory, room: 1 << 20}
	w := Output{Dir: memory.Root}.open(flow.Site{Durable: true}).(*writer)
	w.disk = d
	p.must(w.Fence(t.Context()))
	d.room = 3
	commit := flow.Commit[string]{Values: []string{"aa", "bb"}, Marker: flow.Marker{Checkpoint: 1}}
	p.mustSay(tryCommit(t, w, commit), "no space")
	d.room = 1 << 20
	p.must(memory.Remove(filepath.Join(memory.Root, "00000001.txt")))
	p.mustSay(tryCommit(t, w, commit), "refused", "00000001.txt was taken away", "put it back")
}

func TestASinkThatIsNotDurableUsesNoNameTwice(t *testing.T) {
	p := newPlace(t)
	p.must(p.run(p.writing(Output{}, "a")))
	for n := 2; n <= 3; n++ {
		p.remove(fmt.Sprintf("%08d.txt", n-1))
		f := flow.New("job", qos.Linear(1))
		Write(flow.FromSlice(f, "in", []string{"b"}), "out", p.dir)
		var log strings.Builder
		_, err := runtime.Run(t.Context(), []*flow.Flow{f}, runtime.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		p.must(err)
		p.hasFiles(map[string]string{fmt.Sprintf("%08d.txt", n): "b\n"})
		if !strings.Contains(log.String(), "the output of an earlier run") {
			t.Errorf("the log has: %s", &log)
		}
	}
}
