package file

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/runtime/flow"
)

// firstPosition is a position in the form that checkpoints of version 1 have.
type firstPosition struct {
	Path                     string
	Inode                    uint64
	Size, Modified           int64
	Offset, Lines            int64
	Unread                   int64
	Head, Last               uint32
	LastSize                 int64
	Unended, Rotated, Closed bool
}

// storedLog emits nothing, and leaves a position for each partition.
type storedLog map[string]firstPosition

func (l storedLog) Partitions(context.Context, map[string]firstPosition) (listing flow.Listing, _ error) {
	for name := range l {
		listing.Partitions = append(listing.Partitions, name)
	}
	return listing, nil
}

func (l storedLog) Read(_ context.Context, p *flow.Partition[Line, firstPosition]) error {
	p.Skip(l[p.Name()])
	return nil
}

func (storedLog) Close() error { return nil }

// storeAsRead leaves a checkpoint in which a file of one line has been read.
func (p *place) storeAsRead(name string) {
	info, err := os.Stat(p.path(name))
	p.must(err)
	line := []byte(p.read(name))
	stored := storedLog{p.path(name): {
		Path: p.path(name), Inode: inode(info), Size: info.Size(), Modified: info.ModTime().UnixNano(), Offset: info.Size(), Lines: 1,
		Head: checksum(line[:min(len(line), headSize)]), Last: checksum(line), LastSize: info.Size(),
	}}
	f := durableFlow(flow.KeepOpen())
	lines := flow.FromLog(f, "in", func(flow.Site) flow.Log[Line, firstPosition] { return stored })
	flow.Sink(lines, "nowhere", func(context.Context, Line) error { return nil })
	p.must(p.run(f))
	time.Sleep(time.Second)
}

func TestPositionsOfTheFirstVersionGoOn(t *testing.T) {
	for _, first := range []string{"read\n", strings.Repeat("\x00", 100) + "read\n", strings.Repeat("\x00", 2*headSize) + "read\n"} {
		for _, glob := range []string{"app.log", "link"} {
			for _, isRotated := range []bool{false, true} {
				virtually(t, func(p *place) {
					p.add("app.log.1", "read, and forgotten\n")
					p.add("app.log", first)
					p.must(os.Symlink("app.log", p.path("link")))
					p.storeAsRead(glob)
					p.add("app.log", "1\n")
					if isRotated {
						p.move("app.log.1", "app.log.3")
						p.add("app.log.2.gz", zipped(p.read("app.log")))
						p.remove("app.log")
						p.add("app.log.1", "2\n")
					} else {
						p.add("app.log", "2\n")
					}
					p.add("app.log", "3\n")
					for range 2 {
						p.must(p.follow(Input{Glob: glob}))
						p.has("1", "2", "3")
					}
				})
			}
		}
	}
}

func TestAMarkerOfTheFirstVersionGoesOn(t *testing.T) {
	p := newPlace(t)
	p.add(markerName, `{"version":1,"marker":{"lineage":"l","checkpoint":7,"checksum":9},`+
		`"layout":{"extension":".txt","max_size":134217728},"file":3,"size":2,"opened_ns":1}`+"\n")
	p.add("00000003.txt", "a\nb\nha") // it was killed in the middle of its next commit
	w := Output{Dir: p.dir}.open(flow.Site{Durable: true}).(*writer)
	after := flow.Marker{Lineage: "l", Checkpoint: 7, Checksum: 9}
	p.must(tryCommit(t, w, flow.Commit[string]{Values: []string{"b", "half"}, After: after, Marker: flow.Marker{Lineage: "l", Checkpoint: 8}}))
	p.must(w.Close())
	p.hasFiles(map[string]string{"00000003.txt": "a\nb\nhalf\n"})
}
