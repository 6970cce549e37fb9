package file

import (
	"bytes"
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"
)

// birthTime returns when a file's inode was made, or 0 if its file system does not say.
func birthTime(path string) int64 {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return stat.Btime.Sec*1e9 + int64(stat.Btime.Nsec)
}

// firstData returns an offset before which a file has only NUL bytes. It spares reading a hole of gigabytes.
func firstData(file *os.File) int64 {
	offset, err := file.Seek(0, unix.SEEK_DATA)
	if err != nil {
		return 0
	}
	return offset
}

// notifier hears from inotify which files have changed. It is asked at each poll and never waits, so it needs
// no goroutine, and the kernel merges a busy file's events. Where it fails, the files are still looked at in turn.
// The zero value watches nothing.
type notifier struct {
	fd     int
	dirs   map[int32]string // by watch; nil until fd is open
	buffer []byte
}

const renamings = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE

// watch adds the directories that it does not have yet.
func (n *notifier) watch(dirs map[string]*directory) {
	if n.dirs == nil {
		fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		if err != nil {
			return
		}
		*n = notifier{fd: fd, dirs: map[int32]string{}, buffer: make([]byte, 64<<10)}
	}
	for path, dir := range dirs {
		if dir.info == nil {
			continue
		}
		if watch, err := unix.InotifyAddWatch(n.fd, path, unix.IN_MODIFY|renamings); err == nil {
			n.dirs[int32(watch)] = path
		}
	}
}

// changes returns the files that have changed since the last call, and whether any name may have come or gone.
func (n *notifier) changes() (paths []string, hasRenamings bool) {
	// The bound keeps very busy writers from holding up a poll. The rest is read by the next.
	for reads := 0; n.dirs != nil && reads < 16; reads++ {
		size, err := unix.Read(n.fd, n.buffer)
		if err != nil {
			break
		}
		for events := n.buffer[:size]; len(events) >= unix.SizeofInotifyEvent; {
			watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			paths = append(paths, join(n.dirs[watch], string(name)))
			hasRenamings = hasRenamings || mask&^unix.IN_MODIFY != 0
			if mask&unix.IN_IGNORED != 0 {
				delete(n.dirs, watch)
			}
			events = events[end:]
		}
	}
	return paths, hasRenamings
}

func (n *notifier) close() {
	if n.dirs != nil {
		_ = unix.Close(n.fd) // nothing was written to it
		n.dirs = nil
	}
}
