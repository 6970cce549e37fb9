package flow

import "github.com/actord/actord/internal/graph"

// AllowRestartLoss accepts that a restart may lose or repeat what a source or an actor stage holds. Without it, Deploy
// refuses a flow whose results a restart would make wrong, such as a [Durable] one with a source that cannot be replayed.
// In a cluster it also lets a flow that is not durable go on after a node has died with the source, or with state below it.
func AllowRestartLoss() Option {
	return Option{
		name: "AllowRestartLoss()", needs: unsaved, meantFor: "sources and actor stages",
		apply: func(s *graph.Settings) { s.AllowRestartLoss = true },
	}
}

// KeepOpen makes the end of the input a pause, since more may come before the next run. As on a drain, windows, joins
// and timers stay open, so many runs over a growing file give the results of one. A last run without it closes them.
func KeepOpen() DurableOption {
	return DurableOption{func(g *graph.Graph) { g.Durable.KeepOpen = true }}
}
