//go:build !unix

package breath

// pipe cannot be polled on this system, so a breath is only a Gosched.
type pipe struct{}

func openPipe() *pipe { return nil }
func (*pipe) park()   {}
func (*pipe) close()  {}
