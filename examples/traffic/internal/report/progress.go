package report

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Progress draws a bar of done out of total until stop is called. It draws
// nothing for a short run, for a total of 0, or where w is not a terminal.
func Progress(w io.Writer, label string, total int, done func() int) (stop func()) {
	if file, ok := w.(*os.File); !ok || total == 0 || !term.IsTerminal(int(file.Fd())) {
		return func() {}
	}
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() { drawBar(w, label, total, done, stopped) })
	return func() {
		close(stopped)
		drawing.Wait()
	}
}

func drawBar(w io.Writer, label string, total int, done func() int, stopped <-chan struct{}) {
	const firstAfter, every = time.Second, 200 * time.Millisecond
	bar := progressbar.NewOptions(total, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(label),
		progressbar.OptionShowCount(), progressbar.OptionSetPredictTime(false), progressbar.OptionSetWidth(30))
	// A bar that cannot be drawn is no reason to stop the run, so its errors are dropped.
	for wait := firstAfter; ; wait = every {
		select {
		case <-time.After(wait):
			_ = bar.Set(done())
		case <-stopped:
			_ = bar.Clear()
			return
		}
	}
}
