// Package membership finds the nodes of a cluster, by gossip
// (hashicorp/memberlist).
//
// It says who there is to talk to. Whether a node is alive is for its link to
// say: gossip gives up on a node after a time that varies with the size of the
// cluster, and users are promised an exact one.
package membership
