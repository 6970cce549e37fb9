package gps

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Recording is all the fixes of an input.
type Recording struct {
	Fixes   []Fix // by time, then by place in the input
	Skipped int   // rows that could not be fixes
}

// Load reads a file, or every table in a folder.
func Load(path string, opts Options) (Recording, error) {
	l := loader{opts: opts, skips: &skips{opts: opts}}
	info, err := os.Stat(path)
	if err != nil {
		return Recording{}, err
	}
	paths := []string{path}
	if l.folder = info.IsDir(); l.folder {
		if paths, err = tablesIn(path); err != nil {
			return Recording{}, err
		}
	}
	for _, path := range paths {
		if err := l.readFile(path); err != nil {
			return Recording{}, err
		}
	}
	return l.finish(path)
}

// Read reads one table to its end. Messages call it by name.
func Read(src io.Reader, name string, opts Options) (Recording, error) {
	l := loader{opts: opts, skips: &skips{opts: opts}}
	if err := l.read(src, name); err != nil {
		return Recording{}, err
	}
	return l.finish(name)
}

var extensions = []string{".csv", ".tsv", ".txt", ".gpx", ".nmea", ".plt", ".pb"}

func tablesIn(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		name := strings.TrimSuffix(strings.ToLower(entry.Name()), ".gz")
		if !entry.IsDir() && slices.Contains(extensions, filepath.Ext(name)) &&
			!strings.HasPrefix(name, ".") && !strings.HasPrefix(name, "readme") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no .csv file, nor any of %s; folders within it are not read", folder, strings.Join(extensions[1:], " "))
	}
	return paths, nil
}

func vehicleNamedBy(path string) string {
	name := filepath.Base(path)
	if strings.EqualFold(filepath.Ext(name), ".gz") {
		name = name[:len(name)-len(".gz")]
	}
	return strings.ToValidUTF8(strings.TrimSuffix(name, filepath.Ext(name)), "\ufffd")
}

type loader struct {
	opts   Options
	folder bool
	skips  *skips
	tables []*table
	fixes  []Fix
	noted  map[string]bool
}

// noteOnce keeps a folder of like files from repeating itself.
func (l *loader) noteOnce(note string) {
	if l.noted == nil {
		l.noted = map[string]bool{}
	}
	if !l.noted[note] {
		l.noted[note] = true
		l.opts.notef("%s", note)
	}
}

func (l *loader) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(l.read(file, path), file.Close())
}

func (l *loader) read(src io.Reader, name string) error {
	t, err := openTable(src, name, false, l.opts, l.skips)
	if err != nil {
		return err
	}
	t.index = len(l.tables)
	l.tables = append(l.tables, t)
	if l.folder && t.unit == 0 && t.likely == MilesPerHour { // a folder of such logs is that data set
		t.unit = t.likely
		l.noteOnce(t.likelyNote())
	}
	for _, note := range t.notes {
		l.noteOnce(note)
	}
	first := len(l.fixes)
	for {
		fix, err := t.next()
		if errors.Is(err, io.EOF) {
			return t.checkOneVehicle(l.fixes[first:])
		} else if err != nil {
			return err
		}
		if len(l.fixes) == MaxFixes {
			return fmt.Errorf("%s: a replay holds at most %d million fixes; sort them by time and pipe them to --live", name, MaxFixes/1_000_000)
		}
		l.fixes = append(l.fixes, fix)
	}
}

func (l *loader) finish(name string) (Recording, error) {
	if len(l.fixes) == 0 {
		return Recording{}, fmt.Errorf("%s has no usable vehicle position", name)
	}
	sortByTime(l.fixes)
	if err := l.inferUnit(); err != nil {
		return Recording{}, fmt.Errorf("%s: %w", name, err)
	}
	var last lastFixes
	kept := l.fixes[:0]
	for _, fix := range l.fixes {
		if l.tables[fileOf(fix)].isSnapshot && last.byVehicle[fix.Vehicle].Time.Equal(fix.Time) {
			continue
		}
		if fix, ok := l.tables[fileOf(fix)].inKilometresPerHour(fix, &last); ok {
			kept = append(kept, fix)
		}
	}
	if len(kept) == 0 {
		return Recording{}, fmt.Errorf("%s has no usable row: every speed is over %d km/h", name, MaxSpeed)
	}
	return Recording{Fixes: kept, Skipped: int(l.skips.count.Load())}, nil
}

// inferUnit finds one unit for all the files that name none.
func (l *loader) inferUnit() error {
	if !slices.ContainsFunc(l.tables, (*table).lacksUnit) {
		return nil
	}
	var evidence unitEvidence
	for _, fix := range l.fixes {
		if l.tables[fileOf(fix)].lacksUnit() {
			evidence.add(fix)
		}
	}
	unit, err := evidence.choose(l.tables[slices.IndexFunc(l.tables, (*table).lacksUnit)], l.opts)
	if err != nil {
		return err
	}
	for _, t := range l.tables {
		t.unit = cmp.Or(t.unit, unit)
	}
	return nil
}

func (t *table) lacksUnit() bool { return t.hasSpeed && t.unit == 0 }

func sortByTime(fixes []Fix) {
	slices.SortFunc(fixes, func(a, b Fix) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Seq, b.Seq)) })
}
