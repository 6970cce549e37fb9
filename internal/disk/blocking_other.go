//go:build !linux || !gc

package disk

import "os"

func syncFile(f *os.File) error { return f.Sync() }
func remove(path string) error  { return os.Remove(path) }
