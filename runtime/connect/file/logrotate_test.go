package file

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

func findLogrotate(t *testing.T) string {
	for _, name := range []string{"logrotate", "/usr/sbin/logrotate"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatal("logrotate is not installed")
	}
	t.Skip("logrotate is not installed")
	return ""
}

// TestLogrotateLosesAndRepeatsNothing rotates twice under a running job, and twice while it is down.
func TestLogrotateLosesAndRepeatsNothing(t *testing.T) {
	logrotate := findLogrotate(t)
	for _, mode := range []string{
		"create", "nocreate", "copy", "copytruncate", "renamecopy", "create,compress", "create,compress,delaycompress",
		"create,dateext", "create,olddir old", "create,extension .log", "copy,compress", "copytruncate,compress",
		"copytruncate,dateext,compress,olddir old", "renamecopy,compress,delaycompress,olddir old",
	} {
		for _, glob := range []string{"app.log", "app*"} {
			t.Run(mode+" "+glob, func(t *testing.T) {
				t.Parallel()
				rotateWith(newPlace(t), logrotate, mode, glob)
			})
		}
	}
}

func rotateWith(p *place, logrotate, mode, glob string) {
	in := Input{Glob: p.path(glob), Follow: true, Poll: 2 * time.Millisecond}
	if strings.Contains(mode, "olddir") {
		in.OldDir = "old"
		p.must(os.Mkdir(p.path("old"), 0o700))
	}
	p.must(os.Chmod(p.dir, 0o700)) // logrotate refuses a directory that others may write to

	var want []string
	write := func() {
		var text strings.Builder
		for range 200 {
			want = append(want, fmt.Sprintf("line %d of the log, which is long enough", len(want)))
			text.WriteString(want[len(want)-1] + "\n")
		}
		p.add("app.log", text.String())
	}
	rotations := 0
	rotate := func() {
		rotations++
		// The format gives each rotation a date of its own.
		conf := fmt.Sprintf("%q {\nrotate 9\ndateformat -%%Y%%m%%d%d\n%s\n}\n", p.path("app.log"), rotations, strings.ReplaceAll(mode, ",", "\n"))
		p.must(os.WriteFile(p.path("conf"), []byte(conf), 0o600))
		if out, err := exec.CommandContext(p.Context(), logrotate, "--force", "--state", p.path("status"), p.path("conf")).CombinedOutput(); err != nil {
			p.Fatalf("%v: %s", err, out)
		}
	}
	start := func() *runtime.Job {
		f := flow.New("job", qos.Linear(1), flow.Durable(flow.CheckpointEvery(5*time.Millisecond)))
		flow.CommitTo(flow.Map(Read(f, "in", in), "text", func(_ context.Context, l Line) (string, error) { return l.Text, nil }), "out", p.out.Open)
		return p.start(f)
	}
	catchUp := func(job *runtime.Job) {
		p.await("every line is read", func() bool { return len(p.out.Values()) >= len(want) || job.Report().Ended })
	}
	stop := func(job *runtime.Job) {
		catchUp(job)
		p.must(job.Drain(p.Context()))
		p.must(p.node.Shutdown(p.Context()))
		p.has(want...)
	}

	write()
	job := start()
	for range 2 {
		catchUp(job)
		write()
		rotate()
		write()
	}
	stop(job)
	for range 2 {
		write()
		rotate()
	}
	write()
	stop(start())
	write()
	stop(start())
}
