//go:build !linux

package file

import "os"

func birthTime(string) int64   { return 0 }
func firstData(*os.File) int64 { return 0 }

// notifier hears nothing here, so quiet files are only looked at in turn.
type notifier struct{}

func (*notifier) watch(map[string]*directory)                  {}
func (*notifier) changes() (paths []string, hasRenamings bool) { return nil, false }
func (*notifier) close()                                       {}
