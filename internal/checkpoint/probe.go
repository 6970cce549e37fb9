package checkpoint

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Connections are made in the first round, so it is in the later ones that writers arrive together.
const probeRounds, probeWriters = 3, 4

// probe reports whether the bucket lets only one writer create a file. Its writers race, since some servers
// look for the file and then write it, in two steps. Such a server refuses a later writer, and lets all that race succeed.
//
// The files are named after an epoch that is about to be claimed, so that a later one removes any that a crash leaves.
func (f *sharedFolder) probe(epoch uint64) (exclusive bool, err error) {
	var names []string
	defer func() { _ = f.remove(names) }()
	for range probeRounds {
		name := Version{epoch, rand.Uint64N(1 << 62)}.name(probeKind)
		names = append(names, name)
		winners, err := f.race(name)
		if errors.Is(err, errors.ErrUnsupported) {
			return false, nil
		}
		if err != nil || winners != 1 {
			return false, err
		}
	}
	return true, nil
}

// race returns how many writers were told that they had created a file.
func (f *sharedFolder) race(name string) (int32, error) {
	var writers errgroup.Group
	var winners atomic.Int32
	for writer := range byte(probeWriters) {
		writers.Go(func() error {
			err := f.add(name, []byte{'0' + writer})
			if err == nil {
				winners.Add(1)
			}
			if errors.Is(err, fs.ErrExist) {
				return nil
			}
			return err
		})
	}
	err := writers.Wait()
	return winners.Load(), err
}
