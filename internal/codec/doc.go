// Package codec turns values into bytes for the trip between nodes.
//
// A value travels as CBOR, or by its own MarshalBinary and UnmarshalBinary.
// CBOR drops what it cannot see without a word, so [For] first checks that
// every part of a type arrives, and names the field that would not. [Hasher]
// gives a key the same hash in every process, and [Shape] describes a type so
// that two nodes can tell whether they mean the same one.
package codec
