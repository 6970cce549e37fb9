// Command thesis repeats the experiments of Khorlin's thesis in the simulator. It
// writes the plots of docs/thesis.md, and prints the figures behind them.
//
//	go run ./internal/scenario/thesis
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/actord/actord/internal/display/chart"
	"github.com/actord/actord/internal/display/table"
)

// A figure is one SVG file.
type figure struct {
	name   string
	panels []panel
}

// A panel is one chart, without its points, and the way to measure them.
type panel struct {
	chart.Lines
	x []float64
	// measure returns a value for each series.
	measure func(ctx context.Context, x float64) ([]float64, error)
}

func main() {
	dir := flag.String("dir", "docs/thesis", "where to write the plots")
	only := flag.String("only", "", "make only the figure of this name")
	var l lab
	flag.Int64Var(&l.messages, "messages", 1_000_000, "messages in each simulation")
	flag.Parse()
	log.SetFlags(0)

	made := false
	for _, f := range l.figures() {
		if *only == "" || *only == f.name {
			if err := f.make(context.Background(), *dir, os.Stdout); err != nil {
				log.Fatalf("%s: %v", f.name, err)
			}
			made = true
		}
	}
	if !made {
		log.Fatalf("there is no figure %q; they are named as their files in docs/thesis, without .svg", *only)
	}
}

func (f figure) make(ctx context.Context, dir string, out io.Writer) error {
	var charts []chart.Chart
	for _, p := range f.panels {
		if err := p.fill(ctx); err != nil {
			return err
		}
		charts = append(charts, p.Lines)
		fmt.Fprintf(out, "%s: %s\n%s\n", p.Title, p.YLabel, p.table())
	}
	svg, err := chart.SVG(2, charts...)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, f.name+".svg"), svg, 0o666)
}

func (p panel) fill(ctx context.Context) error {
	for i := range p.Series {
		p.Series[i].X, p.Series[i].Y = p.x, make([]float64, len(p.x))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for at, x := range p.x {
		group.Go(func() error {
			values, err := p.measure(ctx, x)
			for i, y := range values {
				p.Series[i].Y[at] = y
			}
			return err
		})
	}
	return group.Wait()
}

func (p panel) table() *table.Table {
	header := []string{p.XLabel}
	for _, x := range p.x {
		header = append(header, table.Number(x))
	}
	t := table.New(header...)
	for _, s := range p.Series {
		row := []string{s.Name}
		for _, y := range s.Y {
			row = append(row, strconv.FormatFloat(y, 'f', 2, 64))
		}
		t.Add(row...)
	}
	return t
}
