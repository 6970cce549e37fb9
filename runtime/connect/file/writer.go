package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/actord/actord/internal/disk"
	"github.com/actord/actord/runtime/flow"
)

// writer is the flow.Committer of an Output. Lines are written before the marker that covers
// them. Where they go follows from the marker before, so a repeat writes the same bytes.
type writer struct {
	dir     string
	durable bool
	elected bool // another node may take over while this one still has the lock
	layout  layout
	disk    disk.Disk
	unlock  func()
	ledger  *ledger // nil until Fence
	site    flow.Site

	// traces are the names of the files by which attempts at a commit have left word of how far they came.
	traces map[string]bool
	// attempt stands in for the marker and the time of a commit that is not durable, until that has succeeded.
	attempt *flow.Commit[string]
}

func (o Output) open(site flow.Site) flow.Committer[string] {
	return &writer{
		dir: o.Dir, durable: site.Durable, elected: site.TakeOver > 0, disk: disk.System, site: site,
		layout: layout{cmp.Or(o.Extension, ".txt"), o.Header, cmp.Or(o.MaxSize, 128<<20), o.MaxAge},
	}
}

func (w *writer) String() string { return fmt.Sprintf("the directory %q", w.dir) }

func (w *writer) Prepare(_ context.Context, line string) (string, error) {
	if i := strings.IndexByte(line, '\n'); i >= 0 {
		return "", fmt.Errorf("a value has a line break, after %.40q, and would be read as two", line[:i])
	}
	return line, nil
}

func (w *writer) Marker(context.Context) (flow.Marker, error) {
	stored, err := w.readLedger()
	if stored == nil {
		return flow.Marker{}, refusing(err)
	}
	return stored.Marker, nil
}

func (w *writer) Fence(context.Context) (err error) {
	if w.dir == "" || !w.layout.isValid() {
		return fmt.Errorf("%w: an Output takes a Dir, an Extension such as \".csv\", and no negative limit", flow.ErrRefused)
	}
	if w.unlock == nil {
		w.unlock, err = w.disk.Lock(w.dir)
		mayGoWithout := w.elected && w.durable && errors.Is(err, disk.ErrLocked)
		if err != nil && !mayGoWithout {
			return refusing(err)
		}
	}
	names, err := w.disk.List(w.dir)
	if err != nil {
		return refusing(err)
	}
	w.traces = tracesAmong(names)
	if w.durable {
		if err = w.disk.SyncDir(w.dir); err == nil { // the last writer may have died before it did
			w.ledger, err = w.readLedger()
		}
	}
	if err == nil && w.ledger == nil {
		err = w.update(func(fresh *ledger) error { return w.startAfterOthers(fresh, names) })
	}
	return refusing(err)
}

// startAfterOthers never uses a number again, even if its file has been taken away, since whoever took that may have kept its name.
func (w *writer) startAfterOthers(fresh *ledger, names []string) error {
	*fresh = ledger{Version: 1, Layout: w.layout}
	for _, name := range names {
		digits, _, _ := strings.Cut(strings.TrimPrefix(name, lastPrefix), ".")
		if number, err := strconv.ParseInt(digits, 10, 48); err == nil {
			fresh.File = max(fresh.File, number)
		}
	}
	if w.durable {
		return nil
	}
	stored, err := w.readLedger()
	if stored != nil {
		fresh.File = max(fresh.File, stored.File)
	}
	if fresh.File > 0 {
		logOnce(w.site, "adding to "+w.String(), errors.New("it has had the output of an earlier run, and this sink cannot tell "+
			"what it repeats; make the flow Durable to have each line once"))
	}
	if errors.Is(err, flow.ErrRefused) {
		return nil // a marker that cannot be read is no business of this writer's
	}
	return err
}

func (w *writer) Commit(_ context.Context, c flow.Commit[string]) error {
	if w.ledger.Marker != c.After {
		return errOtherWriter
	}
	id := commitID(c.Marker)
	if !w.durable {
		// Tried again, it starts with the same values, but may have more and another time.
		if w.attempt == nil {
			w.attempt = &flow.Commit[string]{At: c.At, Marker: flow.Marker{Checkpoint: rand.Uint64()}}
		}
		id, c.At = commitID(w.attempt.Marker), w.attempt.At
	}
	if err := w.adoptLayout(id); err != nil {
		return refusing(err)
	}
	err := w.update(func(next *ledger) error {
		next.Marker = c.Marker
		return w.append(next, id, c.Values, c.At.UnixNano())
	})
	if err != nil {
		return refusing(err)
	}
	w.attempt = nil
	w.removeTraces()
	return nil
}

// adoptLayout changes to a new layout, unless a commit that is to be repeated has begun in the old.
func (w *writer) adoptLayout(id string) error {
	next := *w.ledger
	if next.Layout == w.layout || w.hasBegun(id) {
		return nil
	}
	size, err := w.sizeOf(next.name(next.File))
	following, followingErr := w.sizeOf(next.name(next.File + 1))
	if err = cmp.Or(err, followingErr); err != nil || next.Size > 0 && size > next.Size || following > 0 {
		return err
	}
	return w.update(func(next *ledger) error {
		next.Layout, next.Size = w.layout, 0
		return nil
	})
}

func (l *ledger) name(file int64) string { return fmt.Sprintf("%08d%s", file, l.Layout.Extension) }

func (w *writer) sizeOf(name string) (int64, error) {
	file, size, err := w.disk.Open(filepath.Join(w.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return size, file.Close()
}

func (w *writer) append(l *ledger, id string, lines []string, at int64) error {
	if l.Layout.MaxAge > 0 && time.Duration(at-l.Opened) >= l.Layout.MaxAge {
		l.Size = 0
	}
	for len(lines) > 0 {
		var header string
		if l.Size == 0 || l.Size+int64(len(lines[0])) >= l.Layout.MaxSize {
			l.File, l.Size, l.Opened = l.File+1, 0, at
			if l.Layout.Header != "" {
				header = l.Layout.Header + "\n"
			}
			if err := w.noteNumber(l.File); err != nil {
				return err
			}
		}
		text, rest := joinLines(header, lines, l.Layout.MaxSize-l.Size)
		p := piece{writer: w, name: l.name(l.File), commit: id, offset: l.Size, text: text}
		kept, isTaken, err := p.write()
		switch {
		case err != nil:
			return err
		case isTaken: // the lines that it lacks go to the next file
			lines, l.Size = lines[bytes.Count(text[min(len(header), kept):kept], []byte("\n")):], 0
		default:
			lines, l.Size = rest, l.Size+int64(len(text))
		}
	}
	return nil
}

// lastPrefix starts the name of an empty file that has the last number used by a writer that keeps no marker.
const lastPrefix = ".last-"

func (w *writer) noteNumber(number int64) error {
	if w.durable {
		return nil
	}
	if err := w.touch(fmt.Sprint(lastPrefix, number)); err != nil {
		return err
	}
	_ = w.disk.Remove(filepath.Join(w.dir, fmt.Sprint(lastPrefix, number-1))) // only the highest counts
	return nil
}

// touch makes an empty file, unless there is one of that name. That needs no room for data on a disk that is full.
func (w *writer) touch(name string) error {
	file, err := w.disk.WriteAt(filepath.Join(w.dir, name), 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// joinLines takes as many lines as there is room for after a header, and at least one.
func joinLines(header string, lines []string, room int64) (text []byte, rest []string) {
	n, size := 0, len(header)
	for ; n < len(lines) && (n == 0 || int64(size+len(lines[n])) < room); n++ {
		size += len(lines[n]) + 1
	}
	text = append(make([]byte, 0, size), header...) // growing it would take longer than all the rest of a commit
	for _, line := range lines[:n] {
		text = append(append(text, line...), '\n')
	}
	return text, lines[n:]
}

func refusing(err error) error {
	if disk.IsLasting(err) {
		return fmt.Errorf("%w: %w", flow.ErrRefused, err)
	}
	return err
}

func (w *writer) Close() error {
	if w.unlock != nil {
		w.unlock()
	}
	return nil
}
