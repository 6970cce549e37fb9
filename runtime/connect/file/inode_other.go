//go:build !unix

package file

import (
	"hash/crc32"
	"io/fs"
)

// inode goes by the name, so a file that is renamed is found by its content alone.
func inode(info fs.FileInfo) uint64 { return uint64(crc32.ChecksumIEEE([]byte(info.Name()))) }
