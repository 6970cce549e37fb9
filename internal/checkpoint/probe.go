package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// A probe has pairs of writers race, since some servers look for a file and then write it, in two steps. Those refuse
// a later writer, and let all that race succeed. Others keep each loser waiting for a second, so a race has only one.
// Connections are made in the first round, so it is in the second that writers arrive most closely together.
const probeRounds, racesAtOnce, racers = 2, 4, 2

// checkExclusive refuses a bucket that nothing would fence. Under an elected owner it holds up no start:
// etcd is the fence until the bucket has passed the probe. The epoch is the one that is about to be claimed.
func (s *Store) checkExclusive(epoch uint64) error {
	_, locked := s.config.Bucket.(SharedDir)
	switch {
	case s.exclusive.Load():
	case s.config.Fence != nil:
		quiet := &sharedFolder{ctx: s.ctx, bucket: s.config.Bucket, dir: s.shared().dir, trouble: func(error) {}}
		go func() {
			if exclusive, _ := quiet.probe(epoch); exclusive { // the job's own requests show any error
				s.exclusive.Store(true)
			}
		}()
	case !locked:
		exclusive, err := s.shared().probe(epoch)
		if err != nil {
			return fmt.Errorf("its state cannot be kept in %s: %w", s.folder.path(""), err)
		}
		if !exclusive {
			return fmt.Errorf("%v does not keep to \"If-None-Match: *\", which lets only one writer create a file, so a second process could destroy the state. "+
				"Use a server that does, or have etcd elect the job's owner with etcd.WithElections or --etcd", s.config.Bucket)
		}
		s.exclusive.Store(true)
	}
	return nil
}

// probe reports whether the bucket lets only one writer create a file.
// Its files are named after the epoch, so that a later one removes any that a crash leaves.
func (f *sharedFolder) probe(epoch uint64) (exclusive bool, err error) {
	var names []string
	defer func() { _ = f.remove(names) }()
	for range probeRounds {
		var writers errgroup.Group
		var winners [racesAtOnce]atomic.Int32
		for race := range winners {
			name := Version{epoch, rand.Uint64N(1 << 62)}.name(probeKind)
			names = append(names, name)
			for racer := range byte(racers) {
				writers.Go(func() error { return f.race(name, racer, &winners[race]) })
			}
		}
		if err := writers.Wait(); errors.Is(err, errors.ErrUnsupported) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		for race := range winners {
			if winners[race].Load() != 1 {
				return false, nil
			}
		}
	}
	return true, nil
}

// race tries to create a file, and counts it if it is told that it has.
func (f *sharedFolder) race(name string, racer byte, winners *atomic.Int32) error {
	err := f.add(name, []byte{'0' + racer})
	if err == nil {
		winners.Add(1)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
