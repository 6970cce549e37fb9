// Package checkpoint stores one flow's checkpoints in a directory or a bucket, and reads them without the flow's code.
//
// # Format, version 1
//
//	manifest      "actord checkpoint 1\n", a [Manifest] as JSON on one line, and the CRC-32C of both in hex
//	N.segment     the records that checkpoint N wrote
//	N.output      the values that it holds for committing sinks, until they are committed
//	N-E-W-P.part  more such values, written ahead of the checkpoint. A manifest that mentions one has version 2
//
// A sink commits its outputs in the manifest's order, each in one commit.
//
// Only the manifest is ever replaced, and that one rename makes a checkpoint
// current. A file that it does not list is left over from a crash.
//
// In a [Bucket] no file is replaced. Each start of the job takes a new epoch, E, and each
// of its nodes a number, W. The names are then N-E.manifest, N-E-W.segment and N-E-W.output,
// and the manifest that counts is the last of the last epoch. Two more kinds of file hold no state:
//
//	0-E.claim     says that epoch E has begun, and so stops the writer of any earlier one
//	R-E.probe     is raced for, to learn whether the bucket lets only one writer create a file
//
// A checkpoint is current, so that its output may be committed and older files removed, once its writer
// has seen that there is no later claim. Until the bucket has passed the probe, the [Fence] must name it too.
//
// The other files are blocks, each with a header of three little-endian uint32s:
// the ID of a [Table], the length of the records that follow, and a CRC-32C that
// runs over the first two and the records of every block so far. Records are as
// [state.Raw] describes, and their keys and values as the table's [codec.Schema]s do.
//
// Of the records with one identity in one table, that in the newest segment counts,
// and within a segment the first. A table that the manifest does not list is ignored.
// Files are never merged. A job writes unchanged records again, from memory, until
// the segments up to the manifest's Horizon hold none that counts, and then drops those.
package checkpoint
