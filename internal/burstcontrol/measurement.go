package burstcontrol

import (
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/qos"
)

// Measurement is what happened in one slot. It is plain data, so the figures
// of several nodes can be gathered into one.
type Measurement struct {
	// End is when the slot ended. Slots count from the Unix epoch.
	End time.Time
	// Length is the time that the counts cover, if that is not exactly a slot.
	Length  time.Duration
	Servers []Server
	Flows   []Flow
}

// Server is a pool of workers. A link between nodes is a server with one.
type Server struct {
	// Name is unique among all nodes.
	Name    string
	Workers int
	// Policy is the name of the scheduling policy, which says whose work runs
	// ahead of whose. An unknown one is taken to run all work in turn.
	Policy string
}

// Flow is one flow's figures for a slot.
type Flow struct {
	Name string
	// Cost gives the flow's deadline, which is its knee, and what a message is worth.
	Cost qos.Func
	// Share is the flow's weight under a sharing policy. 0 counts as 1.
	Share float64
	// NeverHeld is for a flow that drops what has expired. Held back, it would in the end drop everything.
	NeverHeld bool
	// Offered counts the messages that its sources gave, with those that a
	// limit then dropped.
	Offered int
	// BornAgo counts those of them that have a birth time, by how many slots
	// before this one they were born.
	BornAgo map[int]int
	// Held says that a limit or a full queue kept a source waiting.
	Held bool
	// Late counts the deliveries that missed the deadline.
	Late int
	// Stages has each stage after its inputs.
	Stages []Stage
}

// Stage is the figures for a slot of one stage, or of one link between stages.
type Stage struct {
	// Inputs are indexes into the flow's stages. A source has none.
	Inputs []int
	// Server is empty for a stage that uses none.
	Server string
	// Replicas is the most workers that the stage can use at once; 0 is any number.
	Replicas int
	// In counts the messages that it finished, Out those that it emitted, and
	// Busy is the workers' time that they took.
	In, Out int
	Busy    time.Duration
	// Waiting counts the messages in its queue at the end of the slot.
	Waiting int
	// Delay is time that a message takes here without using the server, such
	// as a link's latency.
	Delay time.Duration
}

// Outcome is what to do after a slot.
type Outcome struct {
	// Flows are in the measurement's order.
	Flows []burst.Status
	// Decisions are those that are new. One that stands is not repeated.
	Decisions []burst.Decision
	// Records are the additions to the history, for a caller that saves it.
	Records []Record
}

// Record is a flow's offered rate in one slot.
type Record struct {
	Flow string
	// Slot counts from the Unix epoch.
	Slot int64
	// Messages is the number offered.
	Messages float64
}
