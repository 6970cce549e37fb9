// Package actors is the engine behind package runtime. Programs use runtime;
// the names here take internal types, and are not meant to be called by them.
//
// Each node has one tree of Proto.Actor actors:
//
//	supervisor
//	├── scheduler         one a server
//	│   └── queue         one a queue
//	├── operator          one a stage replica
//	└── cost calculator   one a sink
//
// Control (deployment, feedback, shares) moves between them as ordinary actor
// messages. Data does not. A worker, acting for its scheduler, asks the policy
// for a queue, takes a train of messages from it, and delivers the train to the
// operator's mailbox, which runs the actor on the worker's goroutine.
//
// One mutex, Engine.mu, guards every queue and server of a node. A worker takes
// it once a train, to pass on one train's output and take the next. No user's
// function runs under it, except pickers and the cost functions that they call.
// Unless a comment says otherwise, the methods of server, queue, train and
// outbox are called with it held.
package actors
