package engine

import "reflect"

// Stored is what the checkpoint that a job was restored from says of the stages of its whole flow, on any node.
type Stored interface {
	// HadFlushed reports whether the end of input has made the stage release something before its time.
	HadFlushed(stage string) bool
	HasTable(stage, table string) bool
}

// Restored is called while a durable job is being prepared, before its stages are given their state.
func (j *Job) Restored(from Stored) { *Shared[Stored](j) = from }

// Stored returns nil unless the job is durable, and has begun to be restored.
func (j *Job) Stored() Stored {
	if stored, ok := j.shared[reflect.TypeFor[Stored]()].(*Stored); ok {
		return *stored
	}
	return nil
}
