package trouble_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/internal/trouble"
)

func newBoard() (*trouble.Board, *bytes.Buffer) {
	log := new(bytes.Buffer)
	return trouble.NewBoard(slog.New(slog.NewTextHandler(log, nil))), log
}

func lists(t *testing.T, b *trouble.Board, want ...string) {
	t.Helper()
	if got := b.List(); !slices.Equal(got, want) {
		t.Fatalf("it lists %q, want %q", got, want)
	}
}

func TestATroubleIsListedUntilItEndsAndAnEventForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := newBoard()
		b.Set("reading", errors.New("first"))
		b.Set("reading", errors.New("refused"))
		b.Note("dropping", errors.New("late"))
		lists(t, b, "dropping: late", "reading: refused")
		time.Sleep(time.Minute)
		lists(t, b, "reading: refused")
		b.Set("reading", nil)
		lists(t, b)
	})
}

func TestTheLogAndTheListAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, log := newBoard()
		for range 120 {
			b.Set("flapping", errors.New("refused"))
			b.Set("flapping", nil)
			time.Sleep(time.Second)
		}
		if n := strings.Count(log.String(), "\n"); n != 4 {
			t.Errorf("in two minutes it logged %d lines:\n%s", n, log)
		}
		log.Reset()
		for partition := range 10_000 {
			b.Set(fmt.Sprint("reading ", partition), errors.New("refused"))
		}
		if logged, listed := strings.Count(log.String(), "\n"), len(b.List()); logged != 32 || listed != 32 {
			t.Errorf("it logged %d lines, and lists %d", logged, listed)
		}
	})
}

func TestTheDefaultLoggerPassesOnlyWarningsAndErrors(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	logger := trouble.DefaultLogger().With("flow", "f")
	logger.Info("routine")
	logger.Warn("grave")
	if got := log.String(); strings.Contains(got, "routine") || !strings.Contains(got, "msg=grave flow=f") {
		t.Errorf("it logged %q", got)
	}
}
