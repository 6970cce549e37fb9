//go:build !unix

package children

import "os/exec"

// shieldFromTerminal does nothing here: on Ctrl-C a child drains along with its parent.
func shieldFromTerminal(*exec.Cmd) {}
