// Package transport carries frames between nodes on Proto.Actor's remote. It
// is a lossy pipe: a frame may be dropped, and nobody is told.
//
// As it comes, remote trusts its peers and its caller. It panics on some
// requests, lets a peer stop any actor, queues without bound, and sleeps and
// leaks when a dial fails. This package is the guards around it: guard.go for
// what comes in, pipe.go for what goes out, and [Transport.Close] for a stop
// that does not race. The transport has an actor system to itself, so no peer
// can name an actor of the engine.
//
// Starting remote replaces gRPC's global logger. That races with gRPC calls
// under way, so start a transport before anything else that uses gRPC.
package transport
