package gps

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/MobilityData/gtfs-realtime-bindings/golang/gtfs"
	"google.golang.org/protobuf/proto"
)

const (
	// maxFeedBytes is the largest GTFS-realtime feed. A whole country's buses take a few megabytes.
	maxFeedBytes = 16 << 20
	// staleAfter is how far a fix's time may be from its feed's, and how long a feed may stand still without a word.
	staleAfter = 10 * time.Minute
)

// feedStart is a header's field and length, and then its version.
var feedStart = regexp.MustCompile(`(?s)^\n.\n[\x01-\x08]\d`)

func isFeed(start []byte) bool { return feedStart.Match(start) }

// A feed is the vehicle positions of one GTFS-realtime message, in time order. Their lines are their places in it.
type feed struct {
	made     time.Time
	readings []reading
}

func readFeed(src io.Reader) (f feed, err error) {
	data, err := io.ReadAll(io.LimitReader(src, maxFeedBytes+1))
	if err != nil {
		return f, err
	} else if len(data) > maxFeedBytes {
		return f, fmt.Errorf("the feed is larger than the limit of %d MiB", maxFeedBytes>>20)
	}
	var message gtfs.FeedMessage
	if err := (proto.UnmarshalOptions{AllowPartial: true, DiscardUnknown: true}).Unmarshal(data, &message); err != nil || message.Header == nil {
		return f, fmt.Errorf("it is not a whole GTFS-realtime feed; it begins %.30q", data)
	}
	f.made = unixTime(message.Header.GetTimestamp())
	for i, entity := range message.Entity {
		if v := entity.GetVehicle(); v.GetPosition() != nil && !entity.GetIsDeleted() {
			f.readings = append(f.readings, f.reading(i+1, entity.GetId(), v))
		}
	}
	if len(f.readings) == 0 && slices.ContainsFunc(message.Entity, func(e *gtfs.FeedEntity) bool { return e.TripUpdate != nil || e.Alert != nil }) {
		return f, errors.New("it has trip updates or alerts; give the agency's feed of vehicle positions")
	}
	slices.SortStableFunc(f.readings, func(a, b reading) int { return a.Time.Compare(b.Time) })
	return f, nil
}

func (f feed) reading(place int, entity string, v *gtfs.VehiclePosition) reading {
	r := reading{line: place, Fix: Fix{
		Vehicle: strings.ToValidUTF8(cmp.Or(v.GetVehicle().GetId(), v.GetVehicle().GetLabel(), v.GetTrip().GetTripId(), entity), "\ufffd"),
		Time:    cmp.Or(unixTime(v.GetTimestamp()), f.made),
		Lat:     float64(v.Position.GetLatitude()), Lon: float64(v.Position.GetLongitude()), Speed: math.NaN(),
	}}
	if v.Position.Speed != nil {
		r.Speed = float64(*v.Position.Speed)
	}
	switch {
	case r.Vehicle == "":
		r.problem = errors.New("the vehicle has no ID")
	case r.Time.IsZero():
		r.problem = errors.New("neither it nor its feed has a time")
	case !f.made.IsZero() && r.Time.Sub(f.made).Abs() > staleAfter:
		r.problem = fmt.Errorf("its time is more than %v from that of its feed", staleAfter)
	}
	return r
}

// unixTime takes the milliseconds that some agencies send, too.
func unixTime(seconds uint64) time.Time {
	if seconds == 0 {
		return time.Time{}
	} else if seconds > 1e11 {
		return time.UnixMilli(int64(min(seconds, 1e15))).UTC()
	}
	return time.Unix(int64(seconds), 0).UTC()
}

func (t *table) openFeed(in io.Reader) error {
	f, err := readFeed(in)
	t.takeFeeds(func() (feed, error) {
		defer func() { f.readings, err = nil, io.EOF }()
		return f, err
	})
	return err
}

// takeFeeds makes the table that of one feed after another.
func (t *table) takeFeeds(next func() (feed, error)) {
	var left []reading
	t.hasVehicle, t.isSnapshot, t.unit = true, true, cmp.Or(t.unit, MetresPerSecond)
	t.read = func() (reading, error) {
		for len(left) == 0 {
			f, err := next()
			if left = f.readings; err != nil {
				return reading{}, err
			}
		}
		r := left[0]
		left = left[1:]
		return r, nil
	}
}
