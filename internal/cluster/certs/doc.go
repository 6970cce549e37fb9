// Package certs makes and loads what secures a cluster: a certificate
// authority, a certificate for each node, and the key that encrypts gossip.
//
// They live in one directory:
//
//	ca.pem        the authority's certificate; every node needs it
//	ca-key.pem    the authority's key; needed only to add nodes
//	gossip.key    32 bytes in base64; every node needs it
//	NODE.pem      a node's certificate
//	NODE-key.pem  its key
package certs
