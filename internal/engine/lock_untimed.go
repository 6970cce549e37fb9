//go:build !locktime

package engine

type holdTimer struct{}

func (*holdTimer) start() {}
func (*holdTimer) stop()  {}
