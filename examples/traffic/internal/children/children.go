package children

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// grace is how long a child has to stop by itself.
const grace = 5 * time.Second

// Group is the children of one run.
type Group struct {
	// OnDeath, if set before Start, is called when a child ends before Stop.
	// The other children are then stopped.
	OnDeath func()

	stdout, stderr io.Writer
	fail           context.CancelCauseFunc
	wanted         context.Context // ends at Stop
	dismiss        context.CancelFunc
	running        sync.WaitGroup
}

// NewGroup returns an empty group, and a context that ends, saying why, if a
// child ends before Stop.
func NewGroup(ctx context.Context, stdout, stderr io.Writer) (context.Context, *Group) {
	g := &Group{stdout: stdout, stderr: stderr}
	g.wanted, g.dismiss = context.WithCancel(context.WithoutCancel(ctx))
	ctx, g.fail = context.WithCancelCause(ctx)
	return ctx, g
}

// Start runs this program again, with args.
func (g *Group) Start(name string, args ...string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(g.wanted, program, args...)
	lifeline, err := child.StdinPipe()
	if err != nil {
		return err
	}
	child.Stdout, child.Stderr = g.stdout, g.stderr
	child.Cancel, child.WaitDelay = lifeline.Close, grace
	shieldFromTerminal(child)
	if err := child.Start(); err != nil {
		return fmt.Errorf("cannot start %s: %w", name, err)
	}
	g.running.Go(func() {
		_ = child.Wait() // its state says the same
		g.fail(fmt.Errorf("%s ended early (%v), so the results are incomplete", name, child.ProcessState))
		if g.OnDeath != nil && g.wanted.Err() == nil {
			g.OnDeath()
		}
		g.dismiss()
	})
	return nil
}

// Stop returns when every child has ended.
func (g *Group) Stop() {
	g.fail(nil)
	g.dismiss()
	g.running.Wait()
}

// WhileParentLives is for a child. Its context ends when the parent stops it, or is gone.
func WhileParentLives(ctx context.Context, stdin io.Reader) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, stdin) // an error ends the pipe just as well
	}()
	return ctx
}
