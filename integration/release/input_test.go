package release_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime/flow"
)

type event struct {
	Key    string
	Minute int
	Amount int
}

func (e event) key() string { return e.Key }

func (e event) time() time.Time { return time.Date(1999, 3, 31, 20, e.Minute, 0, 0, time.UTC) }

func (e event) partition() string {
	if e.Key == "b" || e.Key == "d" {
		return "behind"
	}
	return "ahead"
}

// lateKey is that of the one value which is late. Only its own partition's time shows that it is.
const lateKey = "late"

// parts is the input. The release reads the first two, and today's code the others.
// Key d is missing from the third, so that TTLs forget it before it comes again.
var parts = func() (parts [4][]event) {
	for i := range 48 {
		e := event{Key: string("abcd"[i%4]), Minute: 7 * i, Amount: 1 + i*i%23}
		if e.partition() == "behind" {
			e.Minute -= 45
		}
		if i == 24 {
			parts[2] = append(parts[2], event{lateKey, 130, 1000})
		}
		if i/12 != 2 || e.Key != "d" {
			parts[i/12] = append(parts[i/12], e)
		}
	}
	return parts
}()

// input has the same events as a log, as files in the working directory, and as a slice.
type input struct {
	log   *fake.Log[event]
	table *fake.Log[event] // has a row for each key, and ends with the third part
	slice []event
	ended bool
}

func newInput() *input {
	return &input{log: fake.NewLog[event]().Append("ahead").Append("behind"), table: fake.NewLog[event]()}
}

func (in *input) feed(t *testing.T, part int) {
	t.Helper()
	for _, e := range parts[part] {
		in.log.Append(e.partition(), e)
		in.slice = append(in.slice, e)
		f, err := os.OpenFile(e.partition()+".in", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		must(t, err)
		_, err = fmt.Fprintln(f, e.Key, e.Minute, e.Amount)
		must(t, err)
		must(t, f.Close())
	}
	if part < 3 {
		in.table.Append("rows", event{Key: string("abc"[part]), Amount: 100 + part})
	}
	if part == 2 {
		in.table.End()
	}
}

func (in *input) end() {
	in.log.End()
	in.table.End()
	in.ended = true
}

// destination is a committer whose content is kept in a fixture, as JSON.
type destination struct {
	mu     sync.Mutex
	down   bool
	Last   flow.Marker `json:"marker"`
	Values []string    `json:"values"`
}

func (*destination) String() string                                      { return "memory" }
func (*destination) Prepare(_ context.Context, v string) (string, error) { return v, nil }
func (*destination) Fence(context.Context) error                         { return nil }
func (*destination) Close() error                                        { return nil }

func (d *destination) Marker(context.Context) (flow.Marker, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.Last, nil
}

func (d *destination) Commit(_ context.Context, c flow.Commit[string]) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.down || c.After != d.Last {
		return fmt.Errorf("it is down (%t), or its marker is not %v", d.down, c.After)
	}
	d.Last = c.Marker
	d.Values = append(d.Values, c.Values...)
	return nil
}

func (d *destination) goDown() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.down = true
}
