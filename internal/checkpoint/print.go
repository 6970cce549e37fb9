package checkpoint

import (
	"bufio"
	"cmp"
	"io"
	"strconv"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/state"
)

// Print writes a line of JSON for each record and pending value of one stage, or of all if that is "".
func (r *Reader) Print(w io.Writer, stage string) error {
	out := bufio.NewWriter(w)
	var line []byte
	start := codec.AppendString([]byte(`{"flow":`), r.Flow)
	err := r.each(func(t *tableOf, raw *state.Raw, output uint64) (err error) {
		if stage != "" && t.stage.Name != stage {
			return nil
		}
		if line, err = t.appendJSON(append(line[:0], start...), raw, output); err != nil {
			return r.damaged("", "stage %q: %w", t.stage.Name, err)
		}
		_, err = out.Write(line)
		return err
	})
	return cmp.Or(err, out.Flush())
}

func (t *tableOf) appendJSON(b []byte, raw *state.Raw, output uint64) (_ []byte, err error) {
	b = codec.AppendString(append(b, `,"stage":`...), t.stage.Name)
	b = codec.AppendString(append(b, `,"table":`...), t.Name)
	rest := raw.Identity
	if t.Key.Kind != "struct" || len(t.Key.Parts) > 0 {
		if b, rest, err = t.Key.AppendJSON(append(b, `,"key":`...), rest); err != nil {
			return nil, err
		}
	}
	switch place := state.ParsePlace(rest); {
	case output > 0:
		b = strconv.AppendUint(append(b, `,"checkpoint":`...), output, 10)
	case t.Name == "panes":
		b = appendInstant(appendInstant(b, "start", place[0]), "end", place[1])
	case place[0] != 0:
		b = strconv.AppendInt(append(b, `,"number":`...), place[0], 10)
	}
	if raw.Flags&state.HasAt != 0 {
		name := "time"
		if t.Name == "states" {
			name = "timer"
		}
		b = appendInstant(b, name, raw.At)
	}
	if raw.Flags&state.HasUsed != 0 {
		b = appendInstant(b, "used", raw.Used)
	}
	b, _, err = t.Value.AppendJSON(append(b, `,"value":`...), raw.Value)
	return append(b, "}\n"...), err
}

func appendInstant(b []byte, name string, at int64) []byte {
	b = append(append(append(b, `,"`...), name...), `":"`...)
	return append(time.Unix(0, at).UTC().AppendFormat(b, time.RFC3339Nano), '"')
}
