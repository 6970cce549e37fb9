//go:build linux || darwin || freebsd

package disk

import "syscall"

func (system) Free(dir string) (int64, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return 0, err
	}
	if stat.Blocks == 0 { // as some FUSE file systems say
		return 0, syscall.ENOTSUP
	}
	return int64(stat.Bavail) * int64(stat.Bsize), nil //nolint:unconvert // their types vary with the system
}
