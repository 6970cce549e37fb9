// Package engine runs planned jobs: their sources, inboxes, replicas and servers.
//
// A worker asks its server's policy for an inbox, takes a [Train] of messages
// from it, and has a [Replica] handle them. The handler emits into lanes, which
// are sent to the inboxes below when the train ends. All that touches a value is
// generic, and reached through an interface once a train, so no value is boxed.
//
// One mutex, Engine.mu, guards every inbox and server of a node. No user's
// function runs under it, except pickers and the cost functions that they call.
// Unless a comment says otherwise, exported methods are called without it, and
// the others with it.
//
// It knows nothing of actors. Package actors gives it profiles, shares and
// operators, and reads its counters.
package engine
