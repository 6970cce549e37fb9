// Package state keeps what a stage remembers for each key.
//
// A [Table] finds a key's entry, and gives it an [ID] for as long as it stays.
// Whatever else is known of an entry, such as its timer in an [Agenda] or its
// place in a [Recency], is kept by that ID in a [Column], and so needs no pointer.
// Past [Objects], entries of plain types are packed as bytes, so the collector has next to nothing to scan.
//
// Nothing here reads a clock, calls a user's function or is safe for concurrent use.
package state
