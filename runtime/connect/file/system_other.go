//go:build !unix

package file

import (
	"hash/crc32"
	"io/fs"
)

// inode goes by the name, so a file that is renamed is found by its text alone.
func inode(info fs.FileInfo) uint64 { return uint64(crc32.ChecksumIEEE([]byte(info.Name()))) }

func isDeleted(fs.FileInfo) bool { return false }

// descriptorsToSpare is 0, since Windows lets nobody rotate a file that we have open.
func descriptorsToSpare() int64 { return 0 }
