package file

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/actord/actord/internal/disk"
	"github.com/actord/actord/runtime/flow"
)

const markerName = ".marker"

// layout is what decides where lines go.
type layout struct {
	Extension string        `json:"extension"`
	Header    string        `json:"header,omitempty"`
	MaxSize   int64         `json:"max_size"`
	MaxAge    time.Duration `json:"max_age_ns,omitempty"`
}

// ledger is the content of the marker's file.
type ledger struct {
	Version int         `json:"version"`
	Marker  flow.Marker `json:"marker"`
	Layout  layout      `json:"layout"`
	// File is the number of the last. Size is what it has that is committed, or 0 if it takes no more.
	File   int64 `json:"file"`
	Size   int64 `json:"size"`
	Opened int64 `json:"opened_ns"`
}

// readLedger returns nil if there is none.
func (w *writer) readLedger() (stored *ledger, err error) {
	path := filepath.Join(w.dir, markerName)
	data, err := disk.ReadAll(w.disk, path, 16<<20)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return stored, nil
	case err != nil:
		return nil, err
	case json.Unmarshal(data, &stored) != nil || stored == nil || stored.Version < 1 || stored.File < 0 || stored.Size < 0 || !stored.Layout.isValid():
		return nil, fmt.Errorf("%w: %s is damaged; to go on in a new file, at the risk of repeating the last lines, "+
			"remove it and give the sink flow.NewDestination", flow.ErrRefused, path)
	case stored.Version > 1:
		return nil, fmt.Errorf("%w: %s was written by a newer actord", flow.ErrRefused, path)
	}
	return stored, nil
}

func (l layout) isValid() bool {
	return l.MaxSize > 0 && l.MaxAge >= 0 && !strings.ContainsAny(l.Extension, `/\`) && strings.HasPrefix(l.Extension, ".")
}

// update changes the ledger, unless another writer has since it was read.
func (w *writer) update(change func(next *ledger) error) error {
	var next ledger
	if w.ledger != nil {
		next = *w.ledger
	}
	draft := func() ([]byte, error) {
		err := change(&next)
		data, _ := json.Marshal(next) // it has nothing that can fail
		return append(data, '\n'), err
	}
	var err error
	if path := filepath.Join(w.dir, markerName); w.durable && w.elected {
		err = disk.Swap(w.disk, path, func() ([]byte, error) {
			if stored, err := w.readLedger(); err != nil || (stored == nil) != (w.ledger == nil) || stored != nil && *stored != *w.ledger {
				return nil, cmp.Or(err, errOtherWriter)
			}
			return draft()
		})
	} else if data, failed := draft(); failed != nil || !w.durable {
		err = failed
	} else {
		err = disk.Replace(w.disk, path, data)
	}
	if err == nil {
		w.ledger = &next
	}
	return err
}

var errOtherWriter = errors.New("another writer has been there")
