package actors

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/internal/burstcontrol/history"
)

const (
	// saveInterval is about the most history that a kill can lose.
	saveInterval = time.Second
	// maxUnsaved bounds what waits for a disk that is full or stuck.
	maxUnsaved = 1 << 18
)

// archive is the actor that saves the history, so that no decision waits for a disk.
type archive struct {
	logger *slog.Logger
	wake   func()

	saving sync.Mutex     // taken before mu
	store  *history.Store // nil once closed

	mu      sync.Mutex
	unsaved []burstcontrol.Record
	asked   bool
	due     time.Duration
	err     error
}

type saveHistory struct{}

func startArchive(e *Engine, store *history.Store) *archive {
	a := &archive{logger: e.config.Logger, store: store}
	pid := e.Spawn("rate-history", a)
	a.wake = func() { e.system.Root.Send(pid, saveHistory{}) }
	return a
}

func (a *archive) add(records []burstcontrol.Record, now time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unsaved = append(a.unsaved, records...)
	a.unsaved = a.unsaved[max(0, len(a.unsaved)-maxUnsaved):]
	if len(a.unsaved) > 0 && !a.asked && now >= a.due {
		a.asked, a.due = true, now+saveInterval*9/10 // so that a slot of a second always saves
		a.wake()
	}
}

func (a *archive) Receive(ctx actor.Context) {
	if _, ok := ctx.Message().(saveHistory); ok {
		a.saveAndLog()
	}
}

func (a *archive) saveAndLog() {
	a.saving.Lock()
	defer a.saving.Unlock()
	if a.store == nil {
		return
	}
	before := a.failure()
	if err := a.save(); err != nil && before == nil {
		a.logger.Error("the rate history is not being saved", "error", err)
	} else if err == nil && before != nil {
		a.logger.Info("the rate history is being saved again")
	}
}

// save keeps what it could not save, for the next try.
func (a *archive) save() error {
	a.mu.Lock()
	records := a.unsaved
	a.unsaved, a.asked = nil, false
	a.mu.Unlock()

	err := a.store.Save(records)

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err = err; err != nil {
		a.unsaved = slices.Concat(records, a.unsaved)
	}
	return err
}

func (a *archive) failure() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.err
}

func (a *archive) close() error {
	a.saving.Lock()
	defer a.saving.Unlock()
	err := errors.Join(a.save(), a.store.Close())
	a.store = nil
	return err
}
