package graph

import "fmt"

// Expiry is what becomes of a key's result when a TTL forgets the key.
type Expiry uint8

// The kinds of expiry. A stage that does not revise its results has the zero value.
const (
	// KeepUnlessCounted is the default of a stage that revises its results, and has a TTL.
	KeepUnlessCounted Expiry = iota + 1
	KeepResult
	RetractResult
)

// Problem returns why a stage with this expiry needs its user to choose another, or "". Whether a
// keyed stage below needs a forgotten result taken back depends on its function, which cannot be seen into.
func (e Expiry) Problem(stage *Stage) string {
	if e != KeepUnlessCounted {
		return ""
	}
	for below := range stage.Below {
		if below.Key != nil {
			return fmt.Sprintf("has a TTL, and %q below it keeps state of its results; "+
				"give it flow.OnExpiry(flow.RetractResult) to take back the result of a key that is forgotten, as a count of keys needs, "+
				"or flow.OnExpiry(flow.KeepResult) to let it stand, as a grand total needs", below.Name)
		}
	}
	return ""
}
