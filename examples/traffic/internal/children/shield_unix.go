//go:build unix

package children

import (
	"os/exec"
	"syscall"
)

// shieldFromTerminal keeps Ctrl-C from a child, which must run on while its parent drains.
func shieldFromTerminal(child *exec.Cmd) { child.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
