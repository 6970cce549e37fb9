package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
}

func (o Output) open(site flow.Site) flow.Committer[string] {
	return &writer{
		dir: o.Dir, durable: site.Durable, elected: site.TakeOver > 0, disk: disk.System,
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
		if w.unlock, err = w.disk.Lock(w.dir); w.elected && w.durable && errors.Is(err, disk.ErrLocked) {
			err = nil
		} else if err != nil {
			return refusing(err)
		}
	}
	if w.durable {
		if err = w.disk.SyncDir(w.dir); err == nil { // the last writer may have died before it did
			w.ledger, err = w.readLedger()
		}
	}
	if err == nil && w.ledger == nil {
		err = w.update(w.startAfterOthers)
	}
	return refusing(err)
}

func (w *writer) startAfterOthers(fresh *ledger) error {
	names, err := w.disk.List(w.dir)
	if err != nil {
		return err
	}
	*fresh = ledger{Version: 1, Layout: w.layout}
	for _, name := range names {
		digits, _, _ := strings.Cut(name, ".")
		if number, err := strconv.ParseInt(digits, 10, 48); err == nil {
			fresh.File = max(fresh.File, number)
		}
	}
	return nil
}

func (w *writer) Commit(_ context.Context, c flow.Commit[string]) error {
	if w.ledger.Marker != c.After {
		return errOtherWriter
	}
	if err := w.adoptLayout(); err != nil {
		return refusing(err)
	}
	return refusing(w.update(func(next *ledger) error {
		next.Marker = c.Marker
		return w.append(next, c.Values, c.At.UnixNano())
	}))
}

// adoptLayout changes to a new layout, unless a commit that is to be repeated has begun in the old.
func (w *writer) adoptLayout() error {
	next := *w.ledger
	if next.Layout == w.layout {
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

func (w *writer) append(l *ledger, lines []string, at int64) error {
	size, err := w.sizeOf(l.name(l.File))
	if takenAway := size < l.Size; takenAway || l.Layout.MaxAge > 0 && time.Duration(at-l.Opened) >= l.Layout.MaxAge {
		l.Size = 0
	}
	for opens := false; len(lines) > 0 && err == nil; {
		var header string
		if l.Size == 0 || l.Size+int64(len(lines[0])) >= l.Layout.MaxSize {
			if l.File, l.Size, l.Opened, opens = l.File+1, 0, at, true; l.Layout.Header != "" {
				header = l.Layout.Header + "\n"
			}
		}
		var text []byte
		text, lines = joinLines(header, lines, l.Layout.MaxSize-l.Size)
		err = w.writeAt(filepath.Join(w.dir, l.name(l.File)), l.Size, text)
		if l.Size += int64(len(text)); err == nil && opens && len(lines) == 0 {
			err = w.disk.SyncDir(w.dir)
		}
	}
	return err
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

func (w *writer) writeAt(path string, offset int64, text []byte) error {
	if err := w.checkRepeat(path, offset, text); err != nil {
		return err
	}
	file, err := w.disk.WriteAt(path, offset)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return disk.Finish(file, err)
}

// checkRepeat refuses to write over anything but the same text, of which a power cut may have left zeros.
func (w *writer) checkRepeat(path string, offset int64, text []byte) error {
	file, size, err := w.disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if size <= offset {
		return nil
	}
	there := make([]byte, min(size-offset, int64(len(text))))
	if _, err = io.CopyN(io.Discard, file, offset); err == nil {
		_, err = io.ReadFull(file, there)
	}
	for i := 0; i < len(there) && err == nil; i++ {
		if there[i] != text[i] && there[i] != 0 {
			err = fmt.Errorf("%w: from byte %d, %s has lines that this state did not write; move it away", flow.ErrRefused, offset, path)
		}
	}
	return err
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
