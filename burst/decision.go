package burst

import "time"

// Action is what a decision does.
type Action string

const (
	// RideOut leaves a burst alone.
	RideOut Action = "ride-out"
	// Limit is a reaction: it limits sources.
	Limit Action = "limit"
	// Lift ends a reaction.
	Lift Action = "lift"
)

// Decision is one answer to a burst.
type Decision struct {
	At     time.Time `json:"at"`
	Action Action    `json:"action"`
	// Flows are those that burst or, for a limit or its lifting, those limited.
	Flows []string `json:"flows"`
	// Reason is one line for people to read.
	Reason string `json:"reason"`
}

// Status is one flow after a slot. Its rates are in messages a second.
type Status struct {
	Name string `json:"name"`
	// Rate is what was offered.
	Rate float64 `json:"rate"`
	// Forecast is what was expected, if HasForecast.
	Forecast    float64 `json:"forecast"`
	HasForecast bool    `json:"has_forecast"`
	// Ahead is the forecast of the next slots, to the horizon or for 60.
	Ahead    []float64 `json:"ahead,omitempty"`
	Bursting bool      `json:"bursting"`
	// Limit is what its sources may emit from now on, or 0 for no limit.
	Limit float64 `json:"limit"`
}
