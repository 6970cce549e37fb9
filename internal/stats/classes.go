package stats

import (
	"slices"
	"time"
)

// Class is the part of a stage's figures that is of one class. The first is of the messages that have none.
type Class struct {
	Name            string
	Dropped, Failed int64 // each value of a batch
	Waiting         int64 // in its queues
	Outcome         Outcome
	Objective       Objective
}

// Objective is the state of a sink's objective, and zero if it has none.
type Objective struct {
	Fraction float64
	Within   time.Duration
	Penalty  float64
	Unmet    bool
}

func (o Objective) harderPressedThan(other Objective) bool {
	if o.Unmet != other.Unmet {
		return o.Unmet
	}
	return o.Penalty > other.Penalty
}

// Add adds the figures of the class at another stage, or on another node. Of two objectives it keeps the harder pressed.
func (c *Class) Add(other Class) {
	c.Dropped += other.Dropped
	c.Failed += other.Failed
	c.Waiting += other.Waiting
	c.Outcome.Add(other.Outcome)
	if other.Objective.harderPressedThan(c.Objective) {
		c.Objective = other.Objective
	}
}

// AddClasses returns the sum of two lists of classes, and changes neither.
func AddClasses(a, b []Class) []Class {
	sum := slices.Clone(a)
	for _, class := range b {
		if i := slices.IndexFunc(sum, func(c Class) bool { return c.Name == class.Name }); i >= 0 {
			sum[i].Add(class)
		} else {
			sum = append(sum, class)
		}
	}
	return sum
}
