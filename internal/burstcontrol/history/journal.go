package history

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/actord/actord/internal/burstcontrol"
)

const (
	// journalPrefix sorts after every chunk, whose key starts with a positive length.
	journalPrefix     = "\xff"
	recordHeaderBytes = 8 + 4 + 4
)

// entry is one save in the journal. It touches a page or two, where putting
// its records in their chunks would touch one for each flow.
type entry struct {
	slot    time.Duration
	records []burstcontrol.Record
}

func entryKey(number int) []byte {
	return binary.BigEndian.AppendUint64([]byte(journalPrefix), uint64(number))
}

func (e entry) value(key []byte) []byte {
	value := binary.BigEndian.AppendUint64(nil, uint64(e.slot))
	for _, r := range e.records {
		value = binary.BigEndian.AppendUint64(value, uint64(r.Slot))
		value = binary.BigEndian.AppendUint32(value, math.Float32bits(float32(r.Messages)))
		value = append(binary.BigEndian.AppendUint32(value, uint32(len(r.Flow))), r.Flow...)
	}
	return seal(key, value)
}

func decodeEntry(key, value []byte) (entry, error) {
	body, err := unseal(key, value, 8)
	if err != nil {
		return entry{}, err
	}
	e := entry{slot: time.Duration(binary.BigEndian.Uint64(body))}
	for body = body[8:]; len(body) > 0; {
		if len(body) < recordHeaderBytes || uint64(binary.BigEndian.Uint32(body[12:])) > uint64(len(body)-recordHeaderBytes) {
			return entry{}, errors.New("a journal entry has the wrong length")
		}
		end := recordHeaderBytes + int(binary.BigEndian.Uint32(body[12:]))
		e.records = append(e.records, burstcontrol.Record{
			Flow:     string(body[recordHeaderBytes:end]),
			Slot:     int64(binary.BigEndian.Uint64(body)),
			Messages: float64(math.Float32frombits(binary.BigEndian.Uint32(body[8:]))),
		})
		body = body[end:]
	}
	return e, nil
}
