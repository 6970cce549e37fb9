package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A run is what one engine is to do in a process of its own. Nexmark.java takes the same, as arguments.
type run struct {
	File, Dir string
	Events    int
	Query     int           // or mixed
	Interval  time.Duration // between checkpoints; 0 has actord choose one that gives it several
}

const (
	mixed      = -1
	warmEvents = 1_000_000
	urgentRate = 10_000 // events a second
)

var bulkQueries = []int{4, 5, 7}

// measured is what a run prints. Its clock goes from the first event to the last result.
type measured struct {
	Tally       Tally   `json:"tally"`
	Seconds     float64 `json:"seconds"`
	CPUSeconds  float64 `json:"cpu_seconds"`
	PeakBytes   int64   `json:"peak_bytes"` // of the whole process, with its events
	Checkpoints int64   `json:"checkpoints"`
	IntervalMS  int64   `json:"checkpoint_interval_ms"`
	// DelaysMS are those of the urgent results, under the mixed load.
	DelaysMS []float64 `json:"delays_ms,omitempty"`
}

func (r run) outputDir() string { return filepath.Join(r.Dir, "timed", "out") }

// measure runs an engine's command.
func (r run) measure(command *exec.Cmd) (m measured, err error) {
	defer func() { _ = os.RemoveAll(r.Dir) }() // the whole directory above goes later
	var log bytes.Buffer
	command.Stderr = &log
	printed, err := command.Output()
	if err == nil {
		err = json.Unmarshal(printed, &m)
	}
	if err != nil {
		return m, fmt.Errorf("%s: %w\n%s", filepath.Base(command.Path), err, &log)
	}
	if m.PeakBytes = peakMemory(command.ProcessState); r.Query == 10 {
		m.Tally, err = tallyFiles(r.outputDir())
	}
	return m, err
}

// tallyFiles reads what q10 has committed.
func tallyFiles(dir string) (t Tally, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.ContainsAny(entry.Name()[:1], "._") {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		lines := bufio.NewScanner(file)
		for lines.Scan() {
			r := numbers()
			for column := range strings.SplitSeq(lines.Text(), ",") {
				if n, err := strconv.ParseInt(column, 10, 64); err == nil {
					r = r.numbers(n)
				} else {
					r = r.texts(strings.Trim(column, `"`))
				}
			}
			t.add(1, r)
		}
		return lines.Err()
	})
	return t, err
}
