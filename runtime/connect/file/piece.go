package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/actord/actord/internal/disk"
	"github.com/actord/actord/runtime/flow"
)

// Lines can be seen before the marker that covers them, so a file can be taken away with part of a commit in it. To make
// that commit again without repeating those lines, a writer leaves a trace beside each file before it writes there:
//
//	.trace-COMMIT-NAME.link    a hard link, which still shows what the file has once it has gone
//	.trace-COMMIT-NAME.begun   an empty file, where there are no hard links; the job then stops rather than guess
//	.trace-COMMIT-NAME.1234    an empty file which says that it went with 1,234 bytes of the commit. It replaces the link, to free the disk
//
// Traces are removed once the marker is stored. Those of any other commit mean nothing.
const tracePrefix = ".trace-"

func commitID(m flow.Marker) string { return fmt.Sprintf("%x.%x", m.Checkpoint, m.Checksum) }

func tracesAmong(names []string) map[string]bool {
	traces := map[string]bool{}
	for _, name := range names {
		if strings.HasPrefix(name, tracePrefix) {
			traces[name] = true
		}
	}
	return traces
}

func (w *writer) hasBegun(commit string) bool {
	for name := range w.traces {
		if strings.HasPrefix(name, tracePrefix+commit+"-") {
			return true
		}
	}
	return false
}

func (w *writer) removeTraces() {
	for name := range w.traces {
		_ = w.disk.Remove(filepath.Join(w.dir, name)) // or else the next writer does
	}
	clear(w.traces)
}

// piece is the part of a commit that goes to one file.
type piece struct {
	*writer
	name, commit string
	offset       int64
	text         []byte
}

func (p *piece) trace(kind string) string { return tracePrefix + p.commit + "-" + p.name + "." + kind }
func (p *piece) path(name string) string  { return filepath.Join(p.dir, name) }

// write puts the text in its file. If that has been taken away, it returns how many bytes of the text went with it, in whole lines.
func (p *piece) write() (kept int, isTaken bool, err error) {
	for name := range p.traces {
		digits, isOwn := strings.CutPrefix(name, p.trace(""))
		if kept, err := strconv.Atoi(digits); isOwn && err == nil && 0 <= kept && kept <= len(p.text) {
			return kept, true, p.noteTaken(kept)
		}
	}
	there, err := p.read(p.name)
	isMissing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isMissing && !errors.Is(err, errShort) {
		return 0, false, err
	}
	if err != nil && (p.offset > 0 || p.traces[p.trace("link")] || p.traces[p.trace("begun")]) {
		if kept, err = p.keptInTaken(); err != nil {
			return 0, false, err
		}
		return kept, true, p.noteTaken(kept)
	}
	for i, b := range there {
		if b != p.text[i] && b != 0 { // a power cut may have left zeros
			return 0, false, fmt.Errorf("%w: from byte %d, %s has lines that this state did not write; move it away", flow.ErrRefused, p.offset, p.path(p.name))
		}
	}
	if p.offset == 0 {
		// The file must outlast a crash if its trace does, or it would seem to have been taken.
		if err := p.makeLasting(p.name); err != nil {
			return 0, false, err
		}
	}
	name, err := p.leaveTrace()
	if err != nil {
		return 0, false, err
	}
	return 0, false, p.writeTo(name)
}

var errShort = errors.New("it has less than was committed")

// read returns what a file has in the text's place.
func (p *piece) read(name string) ([]byte, error) {
	file, size, err := p.disk.Open(p.path(name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if size < p.offset {
		return nil, errShort
	}
	there := make([]byte, min(size-p.offset, int64(len(p.text))))
	if len(there) == 0 {
		return nil, nil
	}
	if _, err = io.CopyN(io.Discard, file, p.offset); err == nil {
		_, err = io.ReadFull(file, there)
	}
	return there, err
}

// keptInTaken returns how much of the text an earlier attempt left in a file that has been taken away.
func (p *piece) keptInTaken() (int, error) {
	trace := p.trace("link")
	if !p.traces[trace] {
		trace = p.trace("begun")
	}
	if !p.traces[trace] {
		return 0, nil
	}
	there, err := p.read(trace)
	if trace == p.trace("begun") || errors.Is(err, errShort) {
		return 0, fmt.Errorf("%w: %s was taken away or emptied while lines were being added, and it cannot be told which it got; "+
			"put it back, or remove %s to have them all written again", flow.ErrRefused, p.path(p.name), p.path(trace))
	}
	if err != nil {
		return 0, err
	}
	same := 0
	for same < len(there) && there[same] == p.text[same] {
		same++
	}
	kept := bytes.LastIndexByte(there[:same], '\n') + 1
	if len(bytes.TrimRight(there[same:], "\x00")) == 0 && kept < len(there) {
		p.cutTo(trace, kept)
	}
	return kept, nil
}

// noteTaken makes the outcome final, so that each further attempt goes on in the same way, even if the file is put back.
func (p *piece) noteTaken(kept int) error {
	note := p.trace(strconv.Itoa(kept))
	p.traces[note] = true
	if err := p.makeLasting(note); err != nil {
		return err
	}
	_ = p.disk.Remove(p.path(p.trace("link"))) // there may be none
	return nil
}

// leaveTrace returns the name to write to. Through a link, a file that is taken away meanwhile is not made anew.
func (p *piece) leaveTrace() (name string, err error) {
	link, begun := p.trace("link"), p.trace("begun")
	if p.traces[link] && areOtherFiles(p.path(link), p.path(p.name)) { // it was taken, and a copy has been put back
		if err := p.disk.Remove(p.path(link)); err != nil {
			return "", err
		}
		delete(p.traces, link)
	}
	if p.traces[link] || os.Link(p.path(p.name), p.path(link)) == nil {
		p.traces[link] = true
		return link, p.disk.SyncDir(p.dir)
	}
	if _, err := p.read(p.name); err != nil {
		return "", err // it has just been taken, as the next attempt will find
	}
	p.traces[begun] = true
	return p.name, p.makeLasting(begun)
}

// makeLasting makes an empty file whose name outlasts a crash.
func (p *piece) makeLasting(name string) error {
	if err := p.touch(name); err != nil {
		return err
	}
	return p.disk.SyncDir(p.dir)
}

func areOtherFiles(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && !os.SameFile(first, second)
}

// writeTo leaves no half of a line if the disk is full, since the file may be taken away to make room.
func (p *piece) writeTo(name string) error {
	file, err := p.disk.WriteAt(p.path(name), p.offset)
	if err != nil {
		return err
	}
	if _, err = file.Write(p.text); err != nil {
		if there, _ := p.read(name); 0 < len(there) && len(there) < len(p.text) {
			p.cutTo(name, bytes.LastIndexByte(there, '\n')+1)
		}
		// The link is our own affair. Users know the file by its name.
		if pathErr, is := errors.AsType[*fs.PathError](err); is {
			pathErr.Path = p.path(p.name)
		}
	}
	return disk.Finish(file, err)
}

// cutTo removes half a line. If it cannot, no line is lost or repeated for that.
func (p *piece) cutTo(name string, kept int) {
	_ = os.Truncate(p.path(name), p.offset+int64(kept))
}
