package flow

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/state"
)

// FromSlice adds a source that emits values in order, and ends. The slice must not change meanwhile.
//
// In a [Durable] flow it goes on from where it was, so a later run may be given a longer slice. The source fails
// if the slice is shorter, or if its first values, up to 1,024 of them, are not those that it has emitted.
func FromSlice[T any](f *Flow, name string, values []T, opts ...Option) Stream[T] {
	out := addSource(f, stageSpec{name: name, options: opts}, false, func(ctx context.Context, e *engine.Emitter[T]) error {
		_, err := emitAll(ctx, e, values, nil)
		return err
	})
	if out.flow == nil {
		return out
	}
	out.stage().Replay = graph.ByPosition
	if out.durable() {
		out.stage().Code = resuming(values)
	}
	return out
}

// The keys of a FromSlice's positions. The first has how many values it has emitted. The others have the checksums
// of their type and of the first of them, by which the slice is known again, and how many values the latter covers.
const (
	emittedKey      = ""
	typeChecksumKey = "type"
	headChecksumKey = "head"
	headLengthKey   = "head length"
)

func resuming[T any](values []T) engine.Producer[T] {
	return func(e *engine.Emitter[T]) func(context.Context) error {
		positions := keepPositions[int64](e.Source, "a FromSlice", nil)
		return func(ctx context.Context) error {
			head := checksumsOf(values)
			var emitted state.ID
			var from int64
			var isSame bool
			e.Between(func() {
				emitted, _ = positions.Open(emittedKey)
				from, isSame = positions.Peek(emitted).Value, head.matches(positions)
			})
			switch {
			case from > int64(len(values)):
				return fmt.Errorf("it has emitted %d values, and its slice now has only %d", from, len(values))
			case !isSame && !e.Stage().AllowRestartLoss:
				return fmt.Errorf("its slice does not begin with the %d values that it has emitted, so the new ones would be skipped; "+
					"give it those and then the new ones, or start afresh, or accept the loss by giving it flow.AllowRestartLoss()", from)
			}
			_, err := emitAll(ctx, e, values[from:], &engine.Cursor{Advance: func(n int) {
				position := &positions.At(emitted).Value
				*position += int64(n)
				head.record(positions, *position)
			}})
			return err
		}
	}
}

// As much of a slice is checked as is within both of these, but at least one value.
const maxHeadValues, maxHeadBytes = 1024, 1 << 20

// sliceHead identifies a slice by its first values.
type sliceHead struct {
	ofType   int64
	ofValues []int64 // of the first value, of the first two, and so on; empty unless they can be encoded
	recorded int64   // how many values the stored checksum covers
}

// checksumsOf is called before any value is emitted, since the stages below may change what those point to.
func checksumsOf[T any](values []T) *sliceHead {
	head := new(sliceHead)
	encoder, err := codec.For[T]()
	if err != nil {
		return head
	}
	schema, _ := json.Marshal(codec.SchemaOf(reflect.TypeFor[T]())) // it is plain data
	head.ofType = int64(xxhash.Sum64(schema))
	// A map's entries are encoded in no set order, so where there are maps the order of a value's bytes cannot count.
	hasMaps := strings.Contains(string(schema), `"kind":"map"`) || strings.Contains(string(schema), `"kind":"cbor"`)

	digest := xxhash.New()
	var encoded []byte
	for i, size := 0, 0; i < min(len(values), maxHeadValues) && size < maxHeadBytes; i++ {
		if encoded, err = encoder.Append(encoded[:0], &values[i]); err != nil {
			break
		}
		if hasMaps {
			slices.Sort(encoded)
		}
		_, _ = digest.Write(encoded) // it cannot fail
		size += len(encoded)
		head.ofValues = append(head.ofValues, int64(digest.Sum64()))
	}
	return head
}

// matches reports whether the slice begins as the one that the positions are of. One of another type cannot be compared.
func (h *sliceHead) matches(positions *state.Table[string, int64]) bool {
	stored := func(key string) int64 {
		if entry := positions.Look(key); entry != nil {
			return entry.Value
		}
		return 0
	}
	length := stored(headLengthKey)
	if length == 0 || stored(typeChecksumKey) != h.ofType {
		return true
	}
	return length <= int64(len(h.ofValues)) && h.ofValues[length-1] == stored(headChecksumKey)
}

// record stores the checksum of as many of the first values as have been emitted.
func (h *sliceHead) record(positions *state.Table[string, int64], emitted int64) {
	length := min(emitted, int64(len(h.ofValues)))
	if length == h.recorded {
		return
	}
	h.recorded = length
	for key, value := range map[string]int64{typeChecksumKey: h.ofType, headChecksumKey: h.ofValues[length-1], headLengthKey: length} {
		_, stored := positions.Open(key)
		*stored = value
	}
}
