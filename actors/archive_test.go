package actors

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/internal/burstcontrol/history"
)

func TestArchiveKeepsWhatItCouldNotSave(t *testing.T) {
	dir := t.TempDir()
	var restored []burstcontrol.Record
	open := func() *history.Store {
		store, err := history.Open(dir, time.Second, func(r burstcontrol.Record) { restored = append(restored, r) })
		if err != nil {
			t.Fatal(err)
		}
		return store
	}
	var log bytes.Buffer
	a := &archive{logger: slog.New(slog.NewTextHandler(&log, nil)), store: open(), wake: func() {}}
	if err := a.store.Close(); err != nil { // so that each save fails
		t.Fatal(err)
	}
	var want []burstcontrol.Record
	for slot := range int64(3) {
		if slot == 2 {
			if a.failure() == nil {
				t.Error("no failure is reported")
			}
			a.store = open()
		}
		want = append(want, burstcontrol.Record{Flow: "f", Slot: slot, Messages: 7})
		a.add(want[slot:], time.Duration(slot)*time.Second)
		a.saveAndLog()
	}
	if err := a.close(); err != nil {
		t.Fatal(err)
	}
	if err := open().Close(); err != nil || !slices.Equal(restored, want) {
		t.Errorf("restored %v (%v), want %v", restored, err, want)
	}
	if strings.Count(log.String(), "not being saved") != 1 || strings.Count(log.String(), "being saved again") != 1 {
		t.Errorf("want one line for the failure and one for its end:\n%s", &log)
	}
}
