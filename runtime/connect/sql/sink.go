package sql

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// sink is the flow.Committer of a Config. Fencing counts up the epoch in its row, which each transaction first locks.
type sink[T any] struct {
	Config
	write   func(context.Context, *sql.Tx, T) error
	site    flow.Site
	dialect *dialect // nil until it is detected
	epoch   int64
	record  record // as of the last commit
}

func (s *sink[T]) String() string                            { return "the database" }
func (s *sink[T]) Prepare(_ context.Context, v T) (T, error) { return v, nil }
func (s *sink[T]) Close() error                              { return nil }

func markerText(marker flow.Marker) string {
	text, _ := json.Marshal(marker) // it has nothing that can fail
	return string(text)
}

func (s *sink[T]) makeMarkers(ctx context.Context, db session) error {
	if len(s.Name) > db.maxName {
		return remote.Refuse(fmt.Errorf("the name of its marker takes %d bytes, and the limit is %d; give the sql.Config a shorter Name", len(s.Name), db.maxName))
	}
	return db.makeTable(ctx, s.Markers, db.markers)
}

func (s *sink[T]) Marker(ctx context.Context) (marker flow.Marker, err error) {
	err = s.attempt(ctx, func(ctx context.Context, db session) error {
		if err := s.makeMarkers(ctx, db); err != nil {
			return err
		}
		var text string
		err := db.conn.QueryRowContext(ctx, db.spell("SELECT marker FROM "+s.Markers+" WHERE sink = $1"), s.Name).Scan(&text)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		if err == nil && (json.Unmarshal([]byte(text), &marker) != nil || markerText(marker) != text) {
			return remote.Refuse(fmt.Errorf("the row %q of %s has no marker, but %.80q", s.Name, s.Markers, text))
		}
		return err
	})
	return marker, err
}

func (s *sink[T]) Fence(ctx context.Context) error {
	return s.attempt(ctx, func(ctx context.Context, db session) error {
		if s.DeadLetters != "" {
			if err := db.makeTable(ctx, s.DeadLetters, db.letters); err != nil {
				return err
			}
		}
		if !s.site.Durable {
			return db.conn.PingContext(ctx)
		}
		if err := s.makeMarkers(ctx, db); err != nil {
			return err
		}
		var epoch int64
		err := db.transact(ctx, s.site.TakeOver, func(tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, db.spell("INSERT INTO "+s.Markers+" "+db.fence), s.Name, markerText(flow.Marker{})); err != nil {
				return err
			}
			return tx.QueryRowContext(ctx, db.spell("SELECT epoch FROM "+s.Markers+" WHERE sink = $1"), s.Name).Scan(&epoch)
		})
		if err == nil {
			s.epoch = epoch
		}
		return err
	})
}

// Commit starts its transaction again whenever a value's fault has cost the whole of it, knowing more each time.
func (s *sink[T]) Commit(ctx context.Context, c flow.Commit[T]) error {
	known := findings{failures: map[int]error{}}
	for {
		t := &transaction[T]{sink: s, commit: c, known: &known, record: s.record}
		err := s.attempt(ctx, t.run)
		switch {
		case err == nil:
			s.record = t.record
			s.site.Trouble("writing values", t.trouble())
			return nil
		case t.learned:
		case brokeDeferred(err) && !known.deferred && s.dialect.checkDeferred != nil:
			known.deferred = true
		default:
			return err
		}
	}
}

func (s *sink[T]) moveMarker(ctx context.Context, tx *sql.Tx, c flow.Commit[T]) error {
	result, err := tx.ExecContext(ctx, s.dialect.spell("UPDATE "+s.Markers+" SET marker = $1 WHERE sink = $2 AND epoch = $3 AND marker = $4"),
		markerText(c.Marker), s.Name, s.epoch, markerText(c.After))
	if err != nil {
		return err
	}
	n, err := result.RowsAffected()
	if err == nil && n != 1 {
		return errors.New("another writer has been there")
	}
	return err
}
