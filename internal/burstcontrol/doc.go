// Package burstcontrol decides whether a burst of load will pass by itself, and
// limits sources only when it will not.
//
// A [Controller] keeps a forecaster for each flow. Fed a [Measurement] at the
// end of each slot, it detects bursts, checks whether the backlog to come would
// break a deadline, and if so allocates rates to the sources. It has no
// goroutines, I/O or clock, so the simulator and a live node run the same code.
//
// In each slot:
//
//  1. Record. Each flow's offered messages join its history. While a source is held back, messages with
//     a birth time (EmitAt) count in the slot of their birth, and without one the slot is left out. So a limit
//     does not teach the history. Mining waits for a slot with no burst, and a load that is under 75% or no
//     more than usual.
//  2. Detect. A burst is a missed deadline, or a rate 50% above its forecast and beyond the flow's
//     noise: 4 standard deviations of a Poisson count, or 5 of the flow's mean errors if that is more.
//     A burst that needs no limit for 10 horizons becomes the flow's ordinary state.
//  3. Check. The check takes in all flows that share servers with the bursting one, directly or through
//     others. That one keeps its present rate, and the others follow their forecasts. Measured selectivities and service
//     times turn rates into work, and work above a server's capacity is carried forward as backlog. The check fails if
//     in any slot a flow's longest path, with backlog, service and link delays, exceeds its deadline. It
//     also fails if a flow has no forecast yet.
//  4. Allocate, if it failed. Flows within their forecast keep their rates, as far as those fit. The rest is
//     given out by cost saved for each unit of work, equally among equals, and to flows with no deadline last. 90% of
//     capacity is allocated until the backlog is a tenth of the deadline, and then 97%. If every rate
//     fits, no limit is set.
//  5. Lift. Limits are recomputed in each slot, and go after three slots in a row with room for all that is offered.
package burstcontrol
