// Package tabular gives the readers of rate files their names from runtime/tabular.
package tabular

import (
	"fmt"

	"github.com/actord/actord/runtime/tabular"
)

// The types of runtime/tabular.
type (
	Column    = tabular.Column
	DateOrder = tabular.DateOrder
	Options   = tabular.Options
	Row       = tabular.Row
)

// The constants of runtime/tabular.
const (
	Number, Time         = tabular.Number, tabular.Time
	DayFirst, MonthFirst = tabular.DayFirst, tabular.MonthFirst
)

// The function and the error of runtime/tabular.
var (
	NewReader        = tabular.NewReader
	ErrAmbiguousDate = tabular.ErrAmbiguousDate
)

// Quote returns a file's text as it should stand in a message.
func Quote(text string) string { return fmt.Sprintf("%.60q", text) }
