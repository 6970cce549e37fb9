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
func archiveFlow(source source[[]gps.Fix], key track.Key, store func(context.Context, []byte) error) *flow.Flow {
	f := flow.New("archive", qos.Linear(0.01), flow.Spread())
	tracks := flow.Source(f, "tracks", source)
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
	return f
}

// hourlyTracks is a batch job: on each hour of the fixes' own time, and at the
// end, it emits every vehicle's track since the last.
func hourlyTracks(fixes feed) source[[]gps.Fix] {
	return func(ctx context.Context, out *flow.Emitter[[]gps.Fix]) error {
		byVehicle, waiting := map[string][]gps.Fix{}, 0
		flush := func(due time.Time) error {
			for _, vehicle := range slices.Sorted(maps.Keys(byVehicle)) {
				for part := range slices.Chunk(byVehicle[vehicle], maxTrackFixes) {
					if err := out.EmitAt(ctx, part, due); err != nil {
						return err
					}
				}
			}
			byVehicle, waiting = map[string][]gps.Fix{}, 0
			return nil
		}
		var nextHour time.Time
		err := fixes(ctx, func(fix gps.Fix, due time.Time) error {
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
