// Package history keeps flows' rates on disk, in one bbolt file.
//
// Each save is a transaction, and a new file gets its name only when it is
// complete, so the process may be killed at any moment. A file is read through
// and checked before it is opened for writing; one that fails is left as it is.
//
// # Format, version 1
//
// Integers are big-endian. The bucket "meta" has the key "version", a uint32.
// The bucket "rates" has one key for each chunk of 256 slots of a flow:
//
//	key    slot length in ns (8 bytes), SHA-256 of the flow's name (first 16), chunk number (8)
//	value  256 float32 counts, NaN for a gap; the flow's name; CRC-32C of the key and all that
//
// A save goes first to the journal, which follows the chunks in the same bucket.
// When that would pass 16,384 rates, they all move to their chunks.
//
//	key    the byte 0xff, the save's number from 0 (8 bytes)
//	value  slot length in ns (8); for each rate its slot (8), float32 count, the length
//	       of its flow's name (4) and that name; CRC-32C of the key and all that
//
// Slots count from the Unix epoch. Histories with other slot lengths stay in
// the file, and count towards its limit on flows.
package history
