package codec

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// What follows a time's instant.
const (
	inUTC     = iota
	fixedZone // its abbreviation and offset
	namedZone // those, and the name of a location whose rules have others at other times
)

func appendTime(b []byte, t time.Time) []byte {
	b = binary.AppendUvarint(binary.AppendVarint(b, t.Unix()), uint64(t.Nanosecond()))
	if t.Location() == time.UTC {
		return append(b, inUTC)
	}
	kind := byte(fixedZone)
	abbreviation, offset := t.Zone()
	if start, end := t.ZoneBounds(); t.Location() == time.Local || t.Location().String() != abbreviation || !start.IsZero() || !end.IsZero() {
		kind = namedZone
	}
	b = binary.AppendVarint(appendText(append(b, kind), abbreviation), int64(offset))
	if kind == namedZone {
		b = appendText(b, t.Location().String())
	}
	return b
}

// time keeps the offset and abbreviation even where this machine has other rules for the location, or none.
func (r *reader) time() time.Time {
	t := time.Unix(r.signed(math.MaxUint64), int64(r.unsigned(1e9-1)))
	kind := r.unsigned(namedZone)
	if kind == inUTC {
		return t.UTC()
	}
	fixed := zone{name: string(r.text()), offset: int(r.signed(math.MaxUint))}
	if kind == namedZone {
		t = t.In(zone{name: string(r.text()), named: true}.location())
		if abbreviation, offset := t.Zone(); fixed == (zone{name: abbreviation, offset: offset}) {
			return t
		}
	}
	return t.In(fixed.location())
}

type zone struct {
	name   string
	offset int
	named  bool
}

// Locations are kept, since loading one reads a file. There are some 600 in all.
const maxLocations = 4096

var (
	locations     sync.Map // of zone to *time.Location
	locationsKept atomic.Int32
)

func (z zone) location() *time.Location {
	if z.named && z.name == time.Local.String() { // so that == holds of a local time and its copy
		return time.Local
	}
	if known, ok := locations.Load(z); ok {
		return known.(*time.Location)
	}
	location := time.FixedZone(z.name, z.offset)
	if z.named {
		if loaded, err := time.LoadLocation(z.name); err == nil {
			location = loaded
		}
	}
	if locationsKept.Load() < maxLocations {
		locationsKept.Add(1)
		locations.Store(z, location)
	}
	return location
}
