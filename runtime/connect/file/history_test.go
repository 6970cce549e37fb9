package file

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/race"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// history writes to a log, rotates it and restarts its job, all at random. Any step of a rotation may be followed by a poll or a restart.
type history struct {
	*place
	random *rand.Rand
	in     Input
	job    *runtime.Job // nil while it is down

	method                  string
	compress, dated, header bool
	keepsOffset             bool // the writer does not append, and so leaves a hole when its file is truncated
	archive                 string

	writer    *os.File
	half      string   // the rest of a line that has been written in part
	rotations []string // newest first
	want      []string
	lines     int
	steps     []string
}

func TestRandomHistoriesOfRotationsAndRestartsLoseAndRepeatNothing(t *testing.T) {
	for seed := range uint64(race.Choose(100, 20)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			virtually(t, func(p *place) { newHistory(p, seed).play() })
		})
	}
}

func newHistory(p *place, seed uint64) *history {
	h := &history{place: p, random: rand.New(rand.NewPCG(seed, 0))}
	pick := func(choices ...string) string { return choices[h.random.IntN(len(choices))] }
	h.method = pick("create", "nocreate", "copytruncate", "copytruncate", "renamecopy", "copy")
	h.compress, h.dated, h.header = h.chance(2), h.chance(3), h.chance(3)
	h.keepsOffset = h.chance(3)
	h.in = Input{Glob: pick("app.log", "app.log*", "*.log", "links/*.log"), Follow: !h.chance(4), OldDir: pick("", "", "old")}
	h.archive = h.in.OldDir
	h.must(os.Mkdir(h.path("old"), 0o700))
	h.must(os.Mkdir(h.path("links"), 0o700))
	h.must(os.Symlink("../app.log", h.path("links/pod.log")))
	h.Cleanup(func() {
		if h.Failed() {
			h.Logf("%s, compress %v, dated %v, header %v, hole %v, %+v\n%s", h.method, h.compress, h.dated, h.header, h.keepsOffset, h.in, strings.Join(h.steps, "\n"))
		}
	})
	return h
}

func (h *history) chance(oneIn int) bool { return h.random.IntN(oneIn) == 0 }

func (h *history) play() {
	h.reopen()
	defer func() { _ = h.writer.Close() }()
	if h.in.Glob != "app.log*" && h.chance(2) { // what was rotated before the first run has not been asked for
		h.write(3)
		h.rotate(func(string) { time.Sleep(time.Millisecond) })
		h.finishLine()
		h.want = slices.DeleteFunc(h.want, func(line string) bool { return !strings.Contains(h.read("app.log"), line+"\n") })
	}
	h.restart()
	for range 8 {
		for range h.random.IntN(3) {
			h.write(1 + h.random.IntN(4))
			h.between("written")
		}
		h.rotate(h.between)
	}
	h.write(1)
	h.finishLine()
	h.restart()
	h.stop(false)
	// A header is the same line in each file, so which one of them is read is not defined, where files have nothing else.
	isHeader := func(line string) bool { return line == "header" }
	got, want := slices.DeleteFunc(h.out.Values(), isHeader), h.want
	slices.Sort(got)
	if !slices.Equal(got, want) {
		h.Fatalf("got %.4q\nwant %.4q", got, want)
	}
}

// between comes after each step. It lets time pass, or stops or starts the job, or does nothing.
func (h *history) between(step string) {
	h.steps = append(h.steps, step)
	time.Sleep(time.Millisecond) // so that each step has a time of its own, and none that of a poll
	synctest.Wait()
	switch h.random.IntN(8) {
	case 0, 1, 2:
		h.steps = append(h.steps, "  poll")
		time.Sleep(time.Duration(1+h.random.IntN(12)) * 250 * time.Millisecond)
		synctest.Wait()
	case 3:
		h.stop(h.chance(2))
	case 4:
		h.restart()
	}
}

func (h *history) stop(kill bool) {
	if h.job == nil {
		return
	}
	h.steps = append(h.steps, fmt.Sprint("  stop, kill: ", kill))
	if h.job.Report().Ended {
		h.must(h.job.Wait(h.Context()))
	}
	if kill {
		h.job.Cancel()
		_ = h.job.Wait(h.Context())
	} else {
		h.must(h.job.Drain(h.Context()))
	}
	h.must(h.node.Shutdown(h.Context()))
	h.job = nil
}

func (h *history) restart() {
	h.stop(false)
	h.steps = append(h.steps, "  start")
	if h.in.Follow {
		h.job = h.start(h.reading(h.in))
		time.Sleep(2 * time.Second)
		synctest.Wait()
	} else if _, err := os.Stat(h.path("app.log")); err == nil {
		h.must(h.run(h.reading(h.in, flow.KeepOpen())))
	}
}

// reopen is what the writer does when it is told of a rotation.
func (h *history) reopen() {
	if h.writer != nil {
		h.finishLine()
		h.must(h.writer.Close())
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if h.keepsOffset {
		flags = os.O_WRONLY | os.O_CREATE
	}
	var err error
	h.writer, err = os.OpenFile(h.path("app.log"), flags, 0o600)
	h.must(err)
	h.writeHeader()
}

func (h *history) writeHeader() {
	if h.header {
		h.put("header\n")
	}
}

func (h *history) put(text string) {
	_, err := h.writer.WriteString(text)
	h.must(err)
	h.stamp(fmt.Sprint("/dev/fd/", h.writer.Fd()))
}

func (h *history) finishLine() {
	if h.half != "" {
		h.put(h.half)
		h.half = ""
	}
}

func (h *history) write(lines int) {
	h.finishLine()
	var text string
	for range lines {
		h.lines++
		line := fmt.Sprintf("%04d %s", h.lines, strings.Repeat("x", []int{0, 10, 3000}[h.random.IntN(3)]))
		h.want = append(h.want, line)
		text += line + "\n"
	}
	if h.chance(4) {
		text, h.half = text[:len(text)-3], text[len(text)-3:]
	}
	h.put(text)
}

func (h *history) rotate(between func(step string)) {
	name := func(i int) string { return strings.TrimPrefix(fmt.Sprint(h.archive, "/app.log.", i+1), "/") }
	first := name(0)
	if h.dated {
		first = strings.Replace(first, ".1", fmt.Sprint("-", 20270101+len(h.rotations)), 1)
	} else {
		for i, from := range slices.Backward(h.rotations) {
			h.rotations[i] = name(i+1) + strings.TrimPrefix(from, name(i))
			h.move(from, h.rotations[i])
			if h.chance(4) {
				between("shifted " + from)
			}
		}
	}
	switch h.method {
	case "create", "nocreate":
		h.leave(first, between)
	case "renamecopy":
		h.leave("app.log.tmp", between)
		h.copy("app.log.tmp", first, strings.Clone, between)
		h.remove("app.log.tmp")
	case "copy":
		h.copy("app.log", first, strings.Clone, between)
	case "copytruncate":
		h.finishLine()
		h.copy("app.log", first, strings.Clone, between)
		if h.job != nil && h.chance(3) { // these are in no file afterwards, but have been read
			h.write(2)
			h.finishLine()
			h.steps = append(h.steps, "written after the copy")
			h.restart()
		}
		h.empty("app.log")
		h.stamp(h.path("app.log"))
		between("truncated")
		h.writeHeader()
	}
	between("rotated to " + first)
	if h.compress {
		h.copy(first, first+".gz", zipped, between)
		info, err := os.Stat(h.path(first))
		h.must(err)
		h.must(os.Chtimes(h.path(first+".gz"), info.ModTime(), info.ModTime()))
		h.remove(first)
		between("removed " + first)
		first += ".gz"
	}
	h.rotations = slices.Insert(h.rotations, 0, first)
}

// leave renames the log. The writer may go on in it for a while.
func (h *history) leave(to string, between func(string)) {
	h.move("app.log", to)
	between("renamed to " + to)
	if h.method != "nocreate" {
		h.add("app.log", "")
		between("created")
	}
	for h.chance(2) {
		h.write(1)
		between("written to the old file")
	}
	h.reopen()
	between("reopened")
}

func (h *history) copy(from, to string, encode func(string) string, between func(string)) {
	text := encode(h.read(from))
	cut := h.random.IntN(len(text) + 1)
	h.add(to, text[:cut])
	between(fmt.Sprintf("copied %d of %d bytes to %s", cut, len(text), to))
	h.add(to, text[cut:])
	between("copied all")
}
