//go:build unix

package servers_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/runtime"
)

const failAfter = 2 * time.Second

// A fleet is daemons that run a trial's job, all with the same flags.
type fleet struct {
	*trial
	flags []string
	// place returns what runs a node's command, and the flags that are its own.
	place func(name string) (prefix, flags []string)
	nodes map[string]*process
	log   fake.Transcript
	// killOn ends a node when any logs its text.
	killOn atomic.Pointer[trigger]
}

type trigger struct {
	text string
	kill func()
}

type process struct {
	*exec.Cmd
	report atomic.Pointer[runtime.FlowReport]
	ended  chan struct{}
}

// newFleet takes "s3", or else uses a directory.
func newFleet(t *testing.T, server, store string) *fleet {
	needServers(t)
	f := &fleet{trial: newTrial(t, server), nodes: map[string]*process{}, place: func(string) (_, _ []string) { return }}
	f.Replicas = 6
	place := t.TempDir()
	if store == "s3" {
		place = fmt.Sprintf("s3://%s/%s?endpoint=http://%s", makeBucket(t), f.Name, address(7))
	}
	f.flags = []string{"--etcd", address(5), "--checkpoints", place}
	t.Cleanup(func() {
		for _, name := range f.names() {
			if t.Failed() {
				t.Logf("%s: %+v", name, f.nodes[name].report.Load())
			}
			f.kill(name)
		}
		if t.Failed() {
			t.Log(f.log.String())
		}
	})
	return f
}

func makeBucket(tb testing.TB) string {
	const name = "checkpoints"
	client := must(minio.New(address(7), &minio.Options{Creds: credentials.NewStaticV4("actord", "secret", "")}))
	eventually(tb, "the bucket can be written", func() bool {
		_ = client.MakeBucket(context.Background(), name, minio.MakeBucketOptions{})
		_, err := client.PutObject(context.Background(), name, "probe", strings.NewReader("1"), 1, minio.PutObjectOptions{DisableContentSha256: true})
		return err == nil
	})
	return name
}

func (f *fleet) names() []string { return slices.Sorted(maps.Keys(f.nodes)) }

func (f *fleet) start(names ...string) {
	for _, name := range names {
		prefix, own := f.place(name)
		args := slices.Concat(prefix, []string{os.Args[0], "--node", name, "--admin", "off", "--fail-after", failAfter.String(), "--etcd-prefix", "/" + f.Name}, f.flags, own)
		p := &process{Cmd: exec.Command(args[0], args[1:]...), ended: make(chan struct{})}
		p.Env = append(os.Environ(), nodeVariable+"="+string(must(json.Marshal(f.rig))), "AWS_ACCESS_KEY_ID=actord", "AWS_SECRET_ACCESS_KEY=secret")
		p.report.Store(new(runtime.FlowReport))
		input, reports, logs := must(p.StdinPipe()), must(p.StdoutPipe()), must(p.StderrPipe())
		check(f.T, p.Start())
		f.nodes[name] = p
		go p.follow(reports)
		go func() {
			f.watch(name, logs)
			_, _ = p.Wait(), input.Close()
			close(p.ended)
		}()
	}
}

func (p *process) follow(reports io.Reader) {
	for lines := bufio.NewScanner(reports); lines.Scan(); {
		if r := new(runtime.FlowReport); json.Unmarshal(lines.Bytes(), r) == nil {
			p.report.Store(r)
		}
	}
}

func (f *fleet) watch(name string, logs io.Reader) {
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		fmt.Fprintln(&f.log, name, lines.Text())
		if t := f.killOn.Load(); t != nil && strings.Contains(lines.Text(), t.text) && f.killOn.CompareAndSwap(t, nil) {
			t.kill()
		}
	}
}

func (f *fleet) signal(name string, signal syscall.Signal) {
	fmt.Fprintln(&f.log, "---", time.Now().Format(time.StampMilli), name, "is sent", signal)
	_ = f.nodes[name].Process.Signal(signal) // it may have ended
}

func (f *fleet) kill(names ...string) {
	for _, name := range names {
		f.signal(name, syscall.SIGKILL)
	}
	for _, name := range names {
		<-f.nodes[name].ended
		delete(f.nodes, name)
	}
}

func (f *fleet) stop(name string) {
	f.Helper()
	f.signal(name, syscall.SIGTERM)
	f.awaitExit(name, 0)
}

func (f *fleet) awaitExit(name string, status int) {
	f.Helper()
	p := f.nodes[name]
	select {
	case <-p.ended:
	case <-time.After(patience):
		f.Fatalf("%s does not end", name)
	}
	if delete(f.nodes, name); p.ProcessState.ExitCode() != status {
		f.Fatalf("%s ended with %v", name, p.ProcessState)
	}
}

// owner waits until one has the job running on all the nodes.
func (f *fleet) owner() (owner string) {
	f.Helper()
	f.until("all nodes have work", func() bool {
		for name, p := range f.nodes {
			r, working := p.report.Load(), map[string]bool{}
			for _, s := range r.Stages {
				if s.Name == "count" && s.Replicas > 0 {
					working[s.Node] = true
				}
			}
			if owner = name; r.Owner == name && r.Stalled == "" && slices.Equal(slices.Sorted(maps.Keys(working)), f.names()) {
				return true
			}
		}
		return false
	})
	return owner
}

// other returns a node that is not the given one.
func (f *fleet) other(than string) string {
	return slices.DeleteFunc(f.names(), func(name string) bool { return name == than })[0]
}

// until keeps feeding the job, and fails at once if a node ends.
func (f *fleet) until(what string, holds func() bool) {
	f.Helper()
	eventually(f.T, what, func() bool {
		for name, p := range f.nodes {
			if err := p.report.Load().Err; err != "" {
				f.Fatalf("on %s: %s", name, err)
			}
		}
		if f.Server != "files" {
			f.feed(5)
		}
		return holds()
	})
}

func (f *fleet) work(d time.Duration) {
	end := time.Now().Add(d)
	f.until("time passes", func() bool { return time.Now().After(end) })
}

// catchUp returns how long it took for all that was fed, and a little more, to be committed.
func (f *fleet) catchUp() time.Duration {
	f.Helper()
	began := time.Now()
	f.feed(23)
	eventually(f.T, "all is committed", func() bool { return len(f.connector().output(f.T)) >= len(f.want) })
	took := time.Since(began)
	mustHave(f.T, f.connector().output(f.T), f.want...)
	return took
}

func (f *fleet) finish() {
	f.Helper()
	f.owner()
	f.catchUp()
	for _, name := range f.names() {
		f.signal(name, syscall.SIGTERM)
	}
	for _, name := range f.names() {
		f.awaitExit(name, 0)
	}
	mustHave(f.T, f.connector().output(f.T), f.want...)
}
