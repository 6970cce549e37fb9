package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/track"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

const (
	toleranceMetres = 5
	maxTrackFixes   = 1000      // keeps a message's work to milliseconds
	maxWaitingFixes = 1_000_000 // starts the archive before the hour is up
)

// archiveFlow packs trajectories away. It takes most of the CPU, in lumps, and
// nobody is waiting for it, so its delay costs next to nothing.
func archiveFlow(source source[[]gps.Fix], key track.Key, store func(context.Context, []byte) error, data dataDir) *flow.Flow {
	f := flow.New("archive", qos.Linear(0.01), data.options(flow.Spread())...)
	tracks := source.addTo(f, "tracks")
	simplified := flow.Map(tracks, "simplify", func(_ context.Context, fixes []gps.Fix) ([]gps.Fix, error) {
		return track.Simplify(fixes, toleranceMetres), nil
	})
	compressed := flow.Map(simplified, "compress", func(_ context.Context, fixes []gps.Fix) ([]byte, error) {
		return track.Compress(fixes)
	}, flow.Parallel(4))
	encrypted := flow.Map(compressed, "encrypt", func(_ context.Context, file []byte) ([]byte, error) {
		return track.Encrypt(key, file)
	})
	flow.Sink(encrypted, "store", store)
	keep(data, encrypted, archiveDir, encodeTrack)
	return f
}

// hourlyTracks is a batch job: on each hour of the fixes' own time, and at the
// end, it emits every vehicle's track since the last.
func hourlyTracks(fixes feed) source[[]gps.Fix] {
	return func(ctx context.Context, at place, emit func([]gps.Fix, place, time.Time) error) error {
		byVehicle, waiting := map[string][]gps.Fix{}, 0
		flush := func(due time.Time) error {
			if waiting == 0 {
				return nil
			}
			var parts [][]gps.Fix
			for _, vehicle := range slices.Sorted(maps.Keys(byVehicle)) {
				parts = slices.AppendSeq(parts, slices.Chunk(byVehicle[vehicle], maxTrackFixes))
			}
			for _, part := range parts[at.Parts:] { // an earlier run may have emitted some
				if at.Parts++; at.Parts == len(parts) {
					at = place{Fixes: at.Fixes + waiting}
				}
				if err := emit(part, at, due); err != nil {
					return err
				}
			}
			byVehicle, waiting = map[string][]gps.Fix{}, 0
			return nil
		}
		var nextHour time.Time
		err := fixes(ctx, at.Fixes, func(fix gps.Fix, due time.Time) error {
			if !fix.Time.Before(nextHour) || waiting == maxWaitingFixes {
				if err := flush(due); err != nil {
					return err
				}
				nextHour = fix.Time.Truncate(time.Hour).Add(time.Hour)
			}
			byVehicle[fix.Vehicle] = append(byVehicle[fix.Vehicle], fix)
			waiting++
			return nil
		})
		if err != nil {
			return err
		}
		return flush(time.Now())
	}
}
