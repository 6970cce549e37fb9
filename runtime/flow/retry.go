package flow

import (
	"fmt"
	"time"

	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
)

// Retry calls a function that has failed up to n more times, each after backoff, unless its error is [Permanent].
// No worker is held meanwhile. In an [Unordered] stage other messages go on, and below [Classes]
// those of other classes. Otherwise the replica waits, so that order is kept.
//
// A failed attempt, the last included, emits nothing, and leaves a key's state, timer and TTL as they were. So a call's
// output, of up to 1,048,576 values, waits in memory until it returns. A keyed stage copies the key's state, and all that
// it points to, before each call. Deploy refuses a state with a function, a channel, an interface or a type of package
// sync, unless the field is tagged `cbor:"-"`, which leaves what is behind it alone, or its type has MarshalBinary.
func Retry(n int, backoff time.Duration) Option {
	return Option{
		name: fmt.Sprintf("Retry(%d, %v)", n, backoff), needs: retriable, meantFor: "stages that can call their function again",
		apply: func(s *graph.Settings) { s.Retries, s.Backoff = n, backoff },
	}.require(n >= 0 && backoff >= 0, "neither may be negative")
}

// GrowBackoff doubles the backoff of [Retry] after each failure, up to limit. Each pause is drawn
// at random from between half of that and all of it, so that calls which failed together do not come back together.
func GrowBackoff(limit time.Duration) Option {
	return Option{
		name: fmt.Sprintf("GrowBackoff(%v)", limit), needs: retriable, meantFor: "stages that can call their function again",
		apply: func(s *graph.Settings) { s.MaxBackoff = limit },
	}.require(limit > 0, "it must be above 0")
}

// Permanent marks an error that another attempt would not mend, so that [Retry] makes none.
// The result has err's text, and wraps it. It is nil if err is.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return engine.Permanent{Err: err}
}
