//go:build gc

package disk

import (
	"os"
	"syscall"
	"unsafe"
)

// A goroutine in a system call keeps its core, with that core's timers and runnable goroutines, until
// Go notices: up to 20 ms later if the other cores are busy. These two give it up at once. The runtime
// promises to keep them, since gVisor uses them in the same way.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

//go:nosplit
//go:norace
//go:uintptrescapes
func blocking(call, first, second uintptr) (errno syscall.Errno) {
	entersyscallblock()
	for errno = syscall.EINTR; errno == syscall.EINTR; {
		_, _, errno = syscall.RawSyscall6(call, first, second, 0, 0, 0, 0)
	}
	exitsyscall()
	return errno
}

func pathError(op, path string, errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return &os.PathError{Op: op, Path: path, Err: errno}
}

func syncFile(f *os.File) error {
	return pathError("sync", f.Name(), blocking(syscall.SYS_FSYNC, f.Fd(), 0))
}

func remove(path string) error {
	name, err := syscall.BytePtrFromString(path)
	if err != nil {
		return err
	}
	workingDirectory := -100 // AT_FDCWD
	return pathError("remove", path, blocking(syscall.SYS_UNLINKAT, uintptr(workingDirectory), uintptr(unsafe.Pointer(name))))
}
