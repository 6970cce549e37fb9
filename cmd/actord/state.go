package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/checkpoint/bucket"
	"github.com/actord/actord/internal/display/table"
)

func init() {
	register("state", "List, verify, copy or print the checkpoints in a directory or a bucket. Their jobs may be running.", &stateCommand{})
}

type stateCommand struct {
	List   stateList   `cmd:"" help:"List each flow's last checkpoint, and its stages."`
	Verify stateVerify `cmd:"" help:"Read all of each checkpoint, and check it."`
	Copy   stateCopy   `cmd:"" help:"Copy each checkpoint to a directory or a bucket that can then be started from."`
	Print  statePrint  `cmd:"" help:"Print each key, pane, held value, position and pending output as a line of JSON."`
}

// checkpoints are those that a command is to read.
type checkpoints struct {
	Dir  string `arg:"" help:"The data directory, or the shared directory or s3:// URL."`
	Flow string `placeholder:"NAME" help:"Only this flow's."`
}

// each goes on past one that is damaged, so that all are reported.
func (c checkpoints) each(ctx context.Context, use func(*checkpoint.Reader) error) error {
	place, err := placeOf(c.Dir)
	if err != nil {
		return err
	}
	dirs, err := checkpoint.Dirs(ctx, place)
	if err != nil {
		return err
	}
	if c.Flow != "" {
		if dirs = slices.DeleteFunc(dirs, func(dir string) bool { return dir != checkpoint.Dir("", c.Flow) }); len(dirs) == 0 {
			return fmt.Errorf("%s has no checkpoint of flow %q", c.Dir, c.Flow)
		}
	} else if len(dirs) == 0 {
		return fmt.Errorf("%s has no checkpoints; give what a node has as --data-dir or --checkpoints", c.Dir)
	}
	var problems []error
	for _, dir := range dirs {
		reader, err := checkpoint.Inspect(ctx, place, dir)
		if err == nil {
			err = use(reader)
			reader.Close()
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

func placeOf(name string) (place checkpoint.Place, err error) {
	if bucket.IsURL(name) {
		place.Bucket, err = bucket.Open(name)
		return place, err
	}
	return checkpoint.Place{DataDir: name}, nil
}

// watch shows the progress of reading, and ends it with ctx.
func watch(ctx context.Context, con *console, r *checkpoint.Reader) (finish func()) {
	bar, size, read := con.progress("reading"), r.Size(), 0
	r.Progress = func(bytes int) error {
		read += bytes
		bar.set(float64(read) / float64(size))
		return ctx.Err()
	}
	return bar.finish
}

type stateList struct {
	checkpoints
	JSON bool `help:"Print the result as JSON."`
}

type listedFlow struct {
	Flow       string        `json:"flow"`
	Lineage    string        `json:"lineage"`
	Checkpoint uint64        `json:"checkpoint"`
	At         time.Time     `json:"at"`
	Bytes      int64         `json:"stored_bytes"`
	Stages     []listedStage `json:"stages"`
}

type listedStage struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Records int64  `json:"records"`
	// Uncommitted counts the checkpoints whose output may have yet to be committed.
	Uncommitted int `json:"uncommitted_checkpoints"`
}

func (c *stateList) Run(ctx context.Context, con *console) error {
	flows := []listedFlow{}
	err := c.each(ctx, func(r *checkpoint.Reader) error {
		f := listedFlow{r.Flow, r.Lineage, r.Number, r.At, r.Size(), []listedStage{}}
		for _, s := range r.Stages {
			awaited := slices.DeleteFunc(slices.Clone(r.Outputs), func(o checkpoint.Output) bool { return !s.Awaits(o) })
			f.Stages = append(f.Stages, listedStage{s.Name, s.Kind, s.Records(), len(awaited)})
		}
		flows = append(flows, f)
		return nil
	})
	if c.JSON && len(flows) > 0 {
		return errors.Join(con.printJSON(flows), err)
	}
	var parts []string
	for _, f := range flows {
		t := table.New("stage", "is", "records", "checkpoints to commit").Labels(2)
		for _, s := range f.Stages {
			t.Add(s.Name, s.Kind, table.Count(s.Records), table.Count(int64(s.Uncommitted)))
		}
		parts = append(parts, fmt.Sprintf("flow %q: checkpoint %d of %s, %s\n%v", f.Flow, f.Checkpoint, f.At.Format(time.RFC3339), table.Bytes(f.Bytes), t))
	}
	return errors.Join(con.print(strings.Join(parts, "\n")), err)
}

type stateVerify struct{ checkpoints }

func (c *stateVerify) Run(ctx context.Context, con *console) error {
	return c.each(ctx, func(r *checkpoint.Reader) error {
		finish := watch(ctx, con, r)
		err := r.Verify()
		if finish(); err != nil {
			return err
		}
		return con.print(fmt.Sprintf("flow %q: checkpoint %d is whole, with %s records\n", r.Flow, r.Number, table.Count(r.Manifest.Records())))
	})
}

type stateCopy struct {
	checkpoints
	To string `arg:"" help:"Where to copy them. It is made if need be, and must have no state of these flows."`
}

func (c *stateCopy) Run(ctx context.Context, con *console) error {
	to, err := placeOf(c.To)
	if err != nil {
		return err
	}
	return c.each(ctx, func(r *checkpoint.Reader) error {
		finish := watch(ctx, con, r)
		err := r.Copy(ctx, to)
		if finish(); err != nil {
			return err
		}
		return con.print(fmt.Sprintf("flow %q: copied checkpoint %d, %s\n", r.Flow, r.Number, table.Bytes(r.Size())))
	})
}

type statePrint struct {
	checkpoints
	Stage string `placeholder:"NAME" help:"Only this stage's."`
}

func (c *statePrint) Run(ctx context.Context, con *console) error {
	found := c.Stage == ""
	err := c.each(ctx, func(r *checkpoint.Reader) error {
		found = found || slices.ContainsFunc(r.Stages, func(s checkpoint.Stage) bool { return s.Name == c.Stage })
		r.Progress = func(int) error { return ctx.Err() }
		return r.Print(con.out, c.Stage)
	})
	if err == nil && !found {
		return fmt.Errorf("no stage %q keeps state; \"actord state list\" shows those that do", c.Stage)
	}
	return err
}
