package election

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/internal/cluster/membership"
	"github.com/actord/actord/internal/wake"
)

// This file is what a session learns of the registry: who is there, who is first in each line, and how full it is.

func (s *Session) keepWatching(ctx context.Context) {
	for pauses := newPauses(); ; {
		watching, stop := context.WithCancel(ctx)
		s.change(func() {
			s.watchAgain = stop
			s.seen = maps.Clone(s.written) // a listing that begins now must have them all
		})
		views := 0
		err := s.registry.Watch(watching, livePrefix, func(entries map[string]Entry) {
			views++
			if views > 1 { // so it can watch, as well as list
				pauses.Reset()
				s.troubles.Set(watchingSubject, nil)
			}
			s.change(func() { s.see(entries) })
		})
		if views <= 1 && watching.Err() == nil && s.Trouble() == nil {
			s.troubles.Set(watchingSubject, fmt.Errorf("%v: %w", s.registry, err))
		}
		stop()
		if !pauses.Wait(ctx) {
			return
		}
	}
}

const watchingSubject = "watching for nodes and owners"

func (s *Session) see(entries map[string]Entry) {
	s.members = nil
	first := map[string]Entry{}
	standing := map[[2]string]bool{} // by flow and version
	for key, entry := range entries {
		if flow, version, ok := parseCandidateKey(key); ok {
			standing[[2]string{flow, version}] = true
			if other, some := first[flow]; !some || entry.Revision < other.Revision {
				first[flow] = entry
			}
		} else if strings.HasPrefix(key, memberPrefix) {
			s.seeMember(entry)
		}
	}
	s.seeOwn(entries)
	for _, c := range s.candidates {
		c.first, c.seen = first[c.flow], entries[c.key].Revision
		c.endedAt = entries[endedPrefix+c.flow].Revision
		c.incumbent = entries[versionPrefix+c.flow].Value
		c.outranked = c.incumbent != "" && c.incumbent != c.version && standing[[2]string{c.flow, c.incumbent}]
	}
}

// seeOwn corrects what the session believes of its own keys. Someone may have deleted
// one, and an etcd that is restored from a snapshot both lacks some and has some back.
func (s *Session) seeOwn(entries map[string]Entry) {
	for key, revision := range s.written {
		if revision != 0 && s.seen[key] == revision && entries[key].Revision != revision {
			delete(s.written, key)
			wake.Nudge(s.due)
		}
	}
	clear(s.seen)
	for key, entry := range entries {
		if entry.Lease == 0 || entry.Lease != s.lease {
			continue
		}
		s.seen[key] = entry.Revision
		if _, known := s.written[key]; !known {
			s.written[key] = 0
			wake.Nudge(s.due)
		}
	}
}

func (s *Session) seeMember(entry Entry) {
	var m membership.Member
	switch self := s.config.Self; {
	case json.Unmarshal([]byte(entry.Value), &m) != nil || m == self:
	case m.Name != self.Name || m.Addr != self.Addr:
		s.members = append(s.members, m)
	case entry.Revision < s.written[memberPrefix+self.Incarnation.String()] && !slices.Contains(s.outdated, entry.Lease):
		s.outdated = append(s.outdated, entry.Lease) // this node has its address, so it has died
		wake.Nudge(s.due)
	}
}

const (
	measureEvery = 30 * time.Second
	// nearlyFull is the part of its quota from which etcd is in trouble.
	nearlyFull = 0.8
)

// keepMeasuring only tells. Compacting would take history from etcd's other users, so that is its operator's to do.
func (s *Session) keepMeasuring(ctx context.Context) {
	for {
		var usage Usage
		err := ask(ctx, func(ctx context.Context) (err error) {
			usage, err = s.registry.Usage(ctx)
			return err
		})
		if err == nil {
			s.troubles.Set("room in etcd", s.checkRoom(usage))
		} else {
			s.config.Logger.Debug("cannot tell how full etcd is", "error", err)
		}
		if !wake.Sleep(ctx, measureEvery) {
			return
		}
	}
}

func (s *Session) checkRoom(u Usage) error {
	if u.Quota <= 0 || float64(u.Size) < nearlyFull*float64(u.Quota) {
		return nil
	}
	return fmt.Errorf("%v has used %d%% of its quota of %.1f MB, and can elect no owner once it is full. "+
		"Compact and defragment it, and give it --auto-compaction-retention", s.registry, 100*u.Size/u.Quota, float64(u.Quota)/1e6)
}
