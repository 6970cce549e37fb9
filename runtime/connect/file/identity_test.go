package file

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestRotationsThatWereMissedAreReadAndOlderOnesAreNot(t *testing.T) {
	for _, glob := range []string{"pods/0.log", "containers/*.log"} {
		virtually(t, func(p *place) {
			p.must(os.Mkdir(p.path("pods"), 0o700))
			p.must(os.Mkdir(p.path("containers"), 0o700))
			p.must(os.Symlink(p.path("pods/0.log"), p.path("containers/app.log")))
			p.add("pods/0.log.20270101-000000", "before the first run\n")
			p.add("pods/0.log", "1\n")
			p.must(p.follow(Input{Glob: glob}))

			// The kubelet gives a file a new time when it compresses it.
			p.add("pods/0.log.20270101-000000.gz", zipped("before the first run\n"))
			p.remove("pods/0.log.20270101-000000")
			p.add("pods/0.log.20270102-000000.gz", zipped("1\n2\n"))
			p.remove("pods/0.log")
			p.add("pods/0.log.20270103-000000", "3\n")
			p.add("pods/0.log", "4\n")
			p.add("pods/0.log.md5", "not a rotation\n")
			p.must(p.follow(Input{Glob: glob}))
			p.has("1", "2", "3", "4")

			p.must(p.follow(Input{Glob: "pods/0.log*[^5]"}))
			p.has("1", "2", "3", "4", "before the first run")
		})
	}
}

func TestALogThatAppearsAndIsRotatedWhileTheJobIsDownIsAllRead(t *testing.T) {
	virtually(t, func(p *place) {
		p.add("a.log", "1\n")
		p.must(p.follow(Input{Glob: "*.log"}))
		p.add("b.log.1", "2\n")
		p.add("b.log", "3\n")
		p.must(p.follow(Input{Glob: "*.log"}))
		p.has("1", "2", "3")
	})
}

func TestALinkMayBePointedAtOneDatedFileAfterAnother(t *testing.T) {
	virtually(t, func(p *place) {
		point := func(day int) {
			name := fmt.Sprintf("web-2027010%d.log", day)
			p.add(name, fmt.Sprintln(day))
			_ = os.Remove(p.path("current"))
			p.must(os.Symlink(name, p.path("current")))
		}
		point(1)
		point(2)
		p.must(p.follow(Input{Glob: "current"}))
		p.add("web-20270102.log", "late\n")
		point(3)
		point(4)
		p.must(p.follow(Input{Glob: "current"}))
		p.has("2", "late", "3", "4")
	})
}

func TestAGapInALogIsAnError(t *testing.T) {
	for want, lose := range map[string]func(p *place){
		"set OldDir": func(p *place) {
			p.must(os.Mkdir(p.path("old"), 0o700))
			p.move("app.log", "old/app.log.1")
		},
		"app.log has been replaced": func(p *place) { // it has been rotated more often than files are kept
			p.add("app.log.1", "later\n")
			p.remove("app.log")
		},
		"3 bytes unread that its copy": func(p *place) {
			p.add("app.log.1", "1\n")
			p.empty("app.log")
		},
	} {
		virtually(t, func(p *place) {
			p.add("app.log", "1\nhal")
			p.must(p.follow(Input{Glob: "app.log"}))
			lose(p)
			p.add("app.log", "newest\n")
			p.mustSay(p.follow(Input{Glob: "app.log"}), want, "AllowLoss")
			p.has("1")
			p.must(p.follow(Input{Glob: "app.log", AllowLoss: true}))
			if got := strings.Join(p.out.Values(), " "); strings.Count(got, "1") != 1 || !strings.Contains(got, "newest") {
				p.Errorf("got %s", got)
			}
		})
	}
}

func TestAGapIsSeenThoughTheCurrentFileWasEmpty(t *testing.T) {
	virtually(t, func(p *place) {
		p.add("app.log.1", "1\n")
		p.add("app.log", "")
		p.must(p.follow(Input{Glob: "app.log*"}))
		p.remove("app.log.1")
		p.add("app.log.1.gz", zipped("many days later\n"))
		p.mustSay(p.follow(Input{Glob: "app.log*"}), "and so may rotations between it and")
	})
}

func TestFilesThatOnlyStartAlikeAreAllRead(t *testing.T) {
	virtually(t, func(p *place) {
		banner := strings.Repeat("=", 2*headSize)
		p.add("app.log", banner+"\n1\n")
		p.must(p.follow(Input{Glob: "app.log"}))
		p.add("app.log.2.gz", zipped(banner+"\n1\n2\n"))
		p.add("app.log.1.gz", zipped(banner+"\n3\n"))
		p.remove("app.log")
		p.add("app.log", banner+"\n4\n5\n")
		p.must(p.follow(Input{Glob: "app.log"}))
		p.has(banner, banner, banner, "1", "2", "3", "4", "5")
	})
}

func TestAFileThatAnEditorHasReplacedIsNotReadAgain(t *testing.T) {
	for _, backup := range []string{"in.csv~", "in.csv.bak"} {
		virtually(t, func(p *place) {
			p.add("in.csv", "1\n")
			p.must(p.follow(Input{Glob: "in.csv"}))
			p.move("in.csv", backup)
			p.add("in.csv", "1\n2\n")
			p.must(p.follow(Input{Glob: "in.csv"}))
			p.move("in.csv", backup)
			p.add("in.csv", "one\n2\n")
			p.mustSay(p.run(p.reading(Input{Glob: "in.csv"})), "been replaced")
			p.has("1", "2")
		})
	}
}

func TestADamagedRotationIsNotTakenForACopy(t *testing.T) {
	p := newPlace(t)
	p.add("app.log", "1\n")
	p.add("app.log.1.gz", zipped("2\n")[:12])
	p.mustSay(p.run(p.reading(Input{Glob: "app.log*"})), "app.log.1.gz", "cut short")
}

func TestAFileThatThePatternNoLongerAsksForKeepsItsPosition(t *testing.T) {
	p := newPlace(t)
	p.add("a.log", "1\n")
	p.add("b.log", "2\n")
	p.must(p.run(p.reading(Input{Glob: "*.log"})))
	p.add("b.log", "3\n")
	p.must(p.run(p.reading(Input{Glob: "a.log"})))
	p.has("1", "2")
	p.must(p.run(p.reading(Input{Glob: "*.log"})))
	p.has("1", "2", "3")
}

func TestAHoleThatIsLeftByTruncationIsNoLine(t *testing.T) {
	virtually(t, func(p *place) {
		p.add("app.log", "1\n")
		p.start(p.reading(Input{Glob: "app.log", Follow: true, MaxLine: 10}))
		settle()
		p.add("app.log.1", "1\n2\n")
		p.empty("app.log")
		p.must(os.Truncate(p.path("app.log"), 8<<20))
		settle()
		p.add("app.log", "3\n")
		settle()
		p.has("1", "2", "3")
	})
}

func TestFilesThatAreNotKeptOpenAreFollowedToo(t *testing.T) {
	defer func(usual int64) { mostHeld = usual }(mostHeld)
	mostHeld = 0
	for seed := range uint64(4) {
		virtually(t, func(p *place) {
			newHistory(p, seed).play()
		})
	}
}
