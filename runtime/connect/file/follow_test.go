package file

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// settle also outwaits any poll that falls at its end, so that what follows is one step.
func settle() {
	time.Sleep(10 * time.Second)
	synctest.Wait()
}

func TestFollowedFilesGrowAndAppear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlace(t)
		job := p.start(p.reading(Input{Glob: "*.log", Follow: true}))
		settle()
		p.add("a.log", "1\nhal")
		settle()
		p.has("1")
		p.add("a.log", "f\n")
		p.add("b.log", "")
		settle()
		p.add("b.log", "1\nhalf\n")
		p.add("c.log", zipped("zipped\n"))
		settle()
		p.has("1", "half", "1", "half", "zipped")

		p.remove("a.log")
		settle()
		if r := job.Report(); len(r.Partitions) != 2 || r.Partitions[0].State != "caught up" || r.Checkpoint.Records != 2 {
			t.Errorf("%+v %+v", r.Partitions, r.Checkpoint)
		}
	})
}

// rotations take app.log out of the way, as logrotate does. They pause where a poll could fall.
var rotations = map[string]func(p *place, to string, pause func()){
	"renaming": func(p *place, to string, _ func()) { p.move("app.log", to) },
	"copying": func(p *place, to string, pause func()) {
		p.add(to, p.read("app.log"))
		pause()
		p.empty("app.log")
	},
	"compressing": func(p *place, to string, pause func()) {
		p.move("app.log", to)
		p.add(to+".gz", zipped(p.read(to))[:12])
		pause()
		p.add(to+".gz", zipped(p.read(to))[12:])
		pause()
		p.remove(to)
	},
}

func TestRotationLosesAndRepeatsNothing(t *testing.T) {
	for name, rotate := range rotations {
		for _, glob := range []string{"app.log", "app.log*"} {
			for _, while := range []string{"running", "stopped"} {
				t.Run(strings.Join([]string{name, glob, while}, " "), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						p, want := newPlace(t), []string{}
						write := func() {
							want = append(want, fmt.Sprint("line ", len(want)))
							p.add("app.log", want[len(want)-1]+"\n")
						}
						write()
						job := p.start(p.reading(Input{Glob: glob, Follow: true}))
						for round := range 3 {
							if settle(); while == "stopped" {
								p.must(job.Drain(t.Context()))
							}
							synctest.Wait()
							write()
							rotate(p, fmt.Sprint("app.log.", round), func() { time.Sleep(time.Duration(round) * 300 * time.Millisecond) })
							for range 1 + round*3 {
								write()
							}
							if while == "stopped" {
								job = p.start(p.reading(Input{Glob: glob, Follow: true}))
							}
						}
						settle()
						p.must(job.Drain(t.Context()))
						p.has(want...)
					})
				})
			}
		}
	}
}

func TestRotationWaitsForAReaderThatIsHeldBack(t *testing.T) {
	for name, rotate := range rotations {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, f, want := newPlace(t), durableFlow(), strings.Split("abcdefghij", "")
				p.add("app.log", strings.Join(want, "\n")+"\n")
				flow.CommitTo(flow.Map(Read(f, "in", Input{Glob: p.path("app.log*"), Follow: true}, flow.Queue(1)), "slowly",
					func(_ context.Context, l Line) (string, error) { time.Sleep(15 * time.Second); return l.Text, nil }), "out", p.out.Open)
				p.start(f)
				settle()
				rotate(p, "app.log.1", func() {})
				p.add("app.log", "new\n")
				time.Sleep(4 * time.Minute)
				p.has(append(want, "new")...)
			})
		})
	}
}

func TestAWriterMayFinishAFileThatHasBeenRenamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlace(t)
		p.add("app.log", "1\n")
		p.start(p.reading(Input{Glob: "app.log", Follow: true}))
		settle()
		p.move("app.log", "elsewhere")
		time.Sleep(time.Second)
		p.add("elsewhere", "2\n3")
		settle()
		p.has("1", "2")
		p.add("elsewhere", "4\n5")
		p.remove("elsewhere") // so no more can come
		settle()
		p.has("1", "2", "34", "5")
	})
}

func TestAFollowedFileThatIsEmptiedWithNoCopyIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlace(t)
		p.add("app.log", "first\n")
		job := p.start(p.reading(Input{Glob: "app.log", Follow: true}))
		settle()
		p.empty("app.log")
		p.add("app.log", "2\n")
		p.mustSay(job.Wait(t.Context()), "shrunk to 2 bytes")
		p.start(p.reading(Input{Glob: "app.log", Follow: true, AllowLoss: true}))
		settle()
		p.has("first", "2")
	})
}
