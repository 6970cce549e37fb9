package feedback

import (
	"fmt"
	"time"
)

// Mode says how much of the way to a sink a policy takes into account.
type Mode int

const (
	// Queueing counts the service, waits and link delays downstream. It is the default.
	Queueing Mode = iota
	// Service counts only the service downstream.
	Service
	// None treats each server as the last.
	None
)

var modeNames = [...]string{Queueing: "queueing", Service: "service", None: "none"}

// String returns the name that [ParseMode] reads.
func (m Mode) String() string {
	if m < 0 || int(m) >= len(modeNames) {
		return fmt.Sprintf("Mode(%d)", int(m))
	}
	return modeNames[m]
}

// ParseMode reads "queueing", "service" or "none".
func ParseMode(name string) (Mode, error) {
	for mode, known := range modeNames {
		if name == known {
			return Mode(mode), nil
		}
	}
	return 0, fmt.Errorf("unknown feedback mode %q; use none, service or queueing", name)
}

// Delay returns how long a message is expected to take through stages, counting
// what m counts.
func (m Mode) Delay(stages ...Stage) time.Duration {
	var total time.Duration
	for _, s := range stages {
		switch m {
		case Queueing:
			total += s.Link + s.Wait + s.Service
		case Service:
			total += s.Service
		}
	}
	return total
}
