package telemetry

import (
	"errors"
	"fmt"
	"strings"

	"github.com/actord/actord/internal/engine/message"
)

// maxErrorText is how many bytes of an error's text are kept.
const maxErrorText = 1024

// failure is why an attempt failed, or a message was dropped.
type failure struct {
	kind, text, stack string
	dropped, retried  bool
}

// valid returns text as UTF-8, without which OTLP refuses a whole batch.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// newFailure stands in for Span.RecordError, which trusts an Error method not to
// panic, and its text to be short and valid.
func newFailure(err error, mayRetry bool) *failure {
	if reason, ok := err.(message.DropReason); ok { //nolint:errorlint // a user's error that wraps ours is a failure
		return &failure{kind: reason.Error(), text: reason.Error(), dropped: true}
	}
	text := fmt.Sprint(err)
	if len(text) > maxErrorText {
		text = text[:maxErrorText] + "…"
	}
	f := &failure{kind: fmt.Sprintf("%T", err), text: valid(text), retried: mayRetry}
	if p, ok := errors.AsType[*message.Panic](err); ok {
		f.kind, f.stack = "panic", string(p.Stack)
	}
	return f
}
