// Package burst holds the settings, forecaster and decisions of burst control,
// which limits a flow's sources only when a burst will not pass by itself.
//
// Most programs need only a [Config], to pass to runtime.WithBurstControl or to
// the simulator. Their reports then give each [Decision], with its reason.
//
// A [Forecaster] learns one flow's rate: it mines the patterns that recur in
// its history, and corrects them by the present deviation. Burst control keeps
// one for each flow, and it can be used alone. Its [Miner] can be replaced.
//
// The method is Boutsis and Kalogeraki's, with load above capacity carried
// forward as backlog.
package burst
