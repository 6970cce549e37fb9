package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryFigureCanBeMeasured(t *testing.T) {
	for _, f := range (lab{messages: 300}).figures() {
		p := f.panels[len(f.panels)-1]
		if values, err := p.measure(t.Context(), p.x[0]); err != nil || len(values) != len(p.Series) {
			t.Errorf("%s: got %v (%v) for %d series", f.name, values, err, len(p.Series))
		}
		if _, err := os.Stat(filepath.Join("../../../docs/thesis", f.name+".svg")); err != nil {
			t.Error(err)
		}
	}
}

// Half the speed for half the messages doubles an M/M/1 queue's delay.
func TestStaticSharingDoublesTheDelay(t *testing.T) {
	f, dir := lab{messages: 5000}.staticSharing(), t.TempDir()
	f.panels[0].x = []float64{0.3}
	var out strings.Builder
	if err := f.make(t.Context(), dir, &out); err != nil {
		t.Fatal(err)
	}
	if got := f.panels[0].Series[0].Y[0]; math.Abs(got-2) > 0.1 {
		t.Errorf("the delay is %.2f times as long:\n%s", got, &out)
	}
	if svg, err := os.ReadFile(filepath.Join(dir, "static.svg")); err != nil || !strings.Contains(string(svg), "rates 4 to 1") {
		t.Errorf("the plot lacks its legend (%v)", err)
	}
}
