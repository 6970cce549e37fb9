// Package actors is the Proto.Actor side of a node. Programs use package runtime;
// most names here take internal types, and are not meant to be called by them.
//
// Every actor is a child of the node's supervisor, and owns something:
//
//	scheduler         one a server: its policy, shares and workers
//	operator          one a replica: its handler and state
//	queue             one a stage: its estimates, and the profile made of them
//	cost calculator   one a sink: its costs
//	optimizer         the readings from which it searches for shares
//	burst predictor   the history of rates, and the limits
//	surveyor          what it tells other nodes
//
// What an actor owns outlives a restart of it. The tree is flat because
// Proto.Actor stops the children of an actor that it restarts.
package actors
