// Package codec turns values into bytes and back, unchanged.
//
// A type is compiled once into a program: the offset and kind of each of its
// parts, in order. No name or tag is written, so both ends must agree on the
// type, which a [Schema] describes. A general format such as CBOR would not do:
// it cannot tell a nil pointer from a pointer to nil, and its libraries follow
// tags that were meant for JSON.
//
// A value in which nothing is shared is written as a tree, each part in its place. Any other is written
// as a graph, which graph.go describes, so that its pointers, slices and maps share the same parts again.
//
// [KeysOf] says which keys are the same, and gives each a hash that is the same
// in every process. A [Packer] runs the same programs for state that stays in memory,
// where a [Snapshot] undoes the changes to a value, and a [Cloner] copies one.
package codec
