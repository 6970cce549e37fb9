package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/actord/actord/internal/display/chart"
)

// A console takes results on out, and notes and progress on log.
type console struct{ out, log io.Writer }

func (c *console) notef(format string, args ...any) {
	fmt.Fprintf(c.log, "actord: "+format+"\n", args...)
}

// print writes a result, and reports a full disk or a closed pipe.
func (c *console) print(text string) error {
	_, err := io.WriteString(c.out, text)
	return err
}

func (c *console) printJSON(result any) error {
	encoder := json.NewEncoder(c.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

// A progress is a bar that shows only on a terminal, and leaves nothing behind.
type progress struct{ bar *progressbar.ProgressBar }

const progressSteps = 1000

func (c *console) progress(doing string) progress {
	file, ok := c.log.(*os.File)
	return progress{progressbar.NewOptions(progressSteps,
		progressbar.OptionSetWriter(c.log),
		progressbar.OptionSetVisibility(ok && term.IsTerminal(int(file.Fd()))),
		progressbar.OptionSetDescription(doing),
		progressbar.OptionSetWidth(30),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)}
}

// set shows the fraction that is done. A bar that cannot be drawn is no failure.
func (p progress) set(done float64) { _ = p.bar.Set(min(int(done*progressSteps), progressSteps-1)) }

func (p progress) finish() { _ = p.bar.Finish() }

// writePlot saves charts, one above another, as an SVG file.
func writePlot(path string, charts ...chart.Chart) error {
	svg, err := chart.SVG(1, charts...)
	if err != nil {
		return err
	}
	return os.WriteFile(path, svg, 0o666)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
