package servers_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/connect/nats"
	"github.com/actord/actord/runtime/flow"
)

// natsServer is one of a test's own.
type natsServer struct {
	t            *testing.T
	dir, address string
	process      *exec.Cmd
	lifeline     io.Closer
}

var natsPortsTried atomic.Int64

// natsAddress returns a free one below the ports that the system gives to outgoing
// connections, one of which could otherwise take it before a server starts, or while it is down.
func natsAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 10_000+(int64(os.Getpid())*32+natsPortsTried.Add(1))%8000)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

// newNATSServer has it killed when the test ends.
func newNATSServer(t *testing.T, config string) *natsServer {
	s := &natsServer{t: t, dir: t.TempDir(), address: natsAddress()}
	config = fmt.Sprintf("listen: %s\njetstream { store_dir: %q }\nlog_file: %q\n%s\n", s.address, s.dir, filepath.Join(s.dir, "log"), config)
	check(t, os.WriteFile(filepath.Join(s.dir, "conf"), []byte(config), 0o600))
	t.Cleanup(func() {
		s.kill()
		if t.Failed() {
			log := s.log()
			t.Logf("the log of the server at %s ends:\n%s", s.address, log[max(0, len(log)-3000):])
		}
	})
	return s
}

func (s *natsServer) url() string { return "nats://" + s.address }
func (s *natsServer) log() string { return string(must(os.ReadFile(filepath.Join(s.dir, "log")))) }

func (s *natsServer) start() *natsServer {
	// The shell kills the server when its input closes, so that not even a test that crashes leaves it running.
	s.process = exec.Command("sh", "-c", `"$@" & read -r _; kill -9 $!; wait`, "sh", filepath.Join(serversDir, "nats-server"), "-c", filepath.Join(s.dir, "conf"))
	s.lifeline = must(s.process.StdinPipe())
	check(s.t, s.process.Start())
	eventually(s.t, "the server listens", func() bool {
		conn, err := net.Dial("tcp", s.address)
		return err == nil && conn.Close() == nil
	})
	return s
}

func (s *natsServer) kill() {
	if s.process != nil {
		check(s.t, s.lifeline.Close())
		check(s.t, s.process.Wait())
		s.process = nil
	}
}

func natsClient(t *testing.T, url string, opts ...natsgo.Option) jetstream.JetStream {
	conn := must(natsgo.Connect(url, append(opts, natsgo.MaxReconnects(-1), natsgo.ReconnectWait(50*time.Millisecond))...))
	t.Cleanup(conn.Close)
	return must(jetstream.New(conn))
}

// natsRetry asks until a cluster answers.
func natsRetry[T any](t *testing.T, what string, request func(context.Context) (T, error)) (answer T) {
	t.Helper()
	var err error
	defer func() {
		if err != nil {
			t.Log("the last error was:", err)
		}
	}()
	eventually(t, what, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		answer, err = request(ctx)
		return err == nil
	})
	return answer
}

// natsTexts reads a subject from its stream's leader.
func natsTexts(t *testing.T, js jetstream.JetStream, name, subject string) (texts []string) {
	stream := natsRetry(t, "the stream is found", func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, name) })
	for next := uint64(1); ; {
		m := natsRetry(t, "a message is read", func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			m, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(subject))
			if err != nil && strings.Contains(err.Error(), "message not found") {
				return nil, nil
			}
			return m, err
		})
		if m == nil {
			return texts
		}
		texts, next = append(texts, string(m.Data)), m.Sequence+1
	}
}

func natsNumbers(from, to int) (texts []string) {
	for i := from; i < to; i++ {
		texts = append(texts, strconv.Itoa(i))
	}
	return texts
}

func natsMustEqual(t *testing.T, got, want []string) {
	t.Helper()
	mustHave(t, got, want...)
	if !slices.Equal(got, want) {
		t.Fatal("the messages are out of order")
	}
}

// natsCopy copies one subject's data to another.
func natsCopy(in, out nats.Config) *flow.Flow {
	f := durableFlow("copy")
	nats.Sink(mapped(nats.Source(f, "in", in), "message", func(m nats.Message) nats.Message { return nats.Message{Data: m.Data} }), "out", out)
	return f
}

func natsTroubled(job *runtime.Job, part string) bool {
	return strings.Contains(strings.Join(job.Report().Troubles, "\n"), part)
}

func natsIsBefore212(js jetstream.JetStream) bool {
	version := js.Conn().ConnectedServerVersion()
	return strings.HasPrefix(version, "2.10.") || strings.HasPrefix(version, "2.11.")
}

type natsCluster struct {
	t       *testing.T
	servers []*natsServer // named by their indexes
	js      jetstream.JetStream
}

func startNATSCluster(t *testing.T) *natsCluster {
	c, routes := &natsCluster{t: t}, []string{natsAddress(), natsAddress(), natsAddress()}
	var urls []string
	for i, route := range routes {
		config := fmt.Sprintf("server_name: %q\ncluster { name: c, listen: %s, routes: [nats://%s, nats://%s] }", strconv.Itoa(i), route, routes[(i+1)%3], routes[(i+2)%3])
		c.servers = append(c.servers, newNATSServer(t, config).start())
		urls = append(urls, c.servers[i].url())
	}
	c.js = natsClient(t, strings.Join(urls, ","))
	return c
}

func (c *natsCluster) makeStream(config jetstream.StreamConfig) {
	config.Subjects, config.Replicas = []string{config.Name + ".>"}, 3
	natsRetry(c.t, "the stream is made", func(ctx context.Context) (jetstream.Stream, error) { return c.js.CreateStream(ctx, config) })
}

// leader waits until every replica of a stream is up to date.
func (c *natsCluster) leader(name string) *natsServer {
	var cluster *jetstream.ClusterInfo
	eventually(c.t, "the stream has all its replicas", func() bool {
		cluster = natsRetry(c.t, "the stream is found", func(ctx context.Context) (jetstream.Stream, error) { return c.js.Stream(ctx, name) }).CachedInfo().Cluster
		return cluster.Leader != "" && !slices.ContainsFunc(cluster.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current })
	})
	return c.servers[must(strconv.Atoi(cluster.Leader))]
}

// feed publishes numbers to a stream's subject "in", each exactly once.
func (c *natsCluster) feed(name string, from, to int) {
	for _, text := range natsNumbers(from, to) {
		natsRetry(c.t, "a number is published", func(ctx context.Context) (*jetstream.PubAck, error) {
			return c.js.Publish(ctx, name+".in", []byte(text), jetstream.WithMsgID(text))
		})
	}
}

// disturb publishes to another subject of some streams, until the function that it returns is called.
func (c *natsCluster) disturb(names ...string) (stop func()) {
	var stopped atomic.Bool
	var publisher sync.WaitGroup
	publisher.Go(func() {
		for ; !stopped.Load(); time.Sleep(5 * time.Millisecond) {
			for _, name := range names {
				_ = c.js.Conn().Publish(name+".other", nil) // it may be lost in an outage
			}
		}
	})
	return func() {
		stopped.Store(true)
		publisher.Wait()
	}
}

// TestNATSCluster copies numbers within two replicated streams that others write to, and one of which takes batches.
// Their leaders step down and are killed with commits under way. The jobs are given only one server's address.
func TestNATSCluster(t *testing.T) {
	needServers(t)
	t.Parallel()
	c, names := startNATSCluster(t), []string{"single", "batched"}
	c.makeStream(jetstream.StreamConfig{Name: "single"})
	c.makeStream(jetstream.StreamConfig{Name: "batched", AllowAtomicPublish: !natsIsBefore212(c.js), MaxAge: time.Hour})
	defer c.disturb(names...)()

	var jobs []*runtime.Job
	for _, name := range names {
		url := c.leader(name).url()
		jobs = append(jobs, start(t, t.TempDir(), natsCopy(nats.Config{URL: url, Subject: name + ".in"}, nats.Config{URL: url, Subject: name + ".out"})))
	}
	fed := 0
	feed := func(n int) {
		for _, name := range names {
			c.feed(name, fed, fed+n)
		}
		fed += n
	}
	settle := func() {
		t.Helper()
		began := time.Now()
		for _, job := range jobs {
			eventually(t, "all is committed", func() bool { return job.Report().Ended || int(job.Report().Delivered) >= fed })
			if report := job.Report(); report.Ended {
				t.Fatalf("a job has ended: %s", report.Err)
			}
		}
		t.Logf("%d are committed after %v", fed, time.Since(began))
	}
	feed(10)
	settle()
	for _, name := range names {
		for range 2 {
			feed(150)
			_, _ = c.js.Conn().Request("$JS.API.STREAM.LEADER.STEPDOWN."+name, nil, time.Second) // it may be between leaders
		}
		settle()
		leader := c.leader(name)
		feed(300)
		leader.kill()
		killed := time.Now()
		feed(50)
		t.Logf("others can publish %v after a kill", time.Since(killed))
		settle()
		leader.start()
	}
	for i, name := range names {
		check(t, jobs[i].Drain(t.Context()))
		natsMustEqual(t, natsTexts(t, c.js, name, name+".out"), natsNumbers(0, fed))
	}
	for _, s := range c.servers {
		if strings.Contains(s.log(), "critical write error") {
			t.Errorf("a server has stopped a stream:\n%s", s.log())
		}
	}

	// A consumer of such a stream must have as many replicas as it does.
	c.makeStream(jetstream.StreamConfig{Name: "interest", Retention: jetstream.InterestPolicy})
	natsRetry(t, "a consumer is made", func(ctx context.Context) (jetstream.Consumer, error) {
		return c.js.CreateOrUpdateConsumer(ctx, "interest", jetstream.ConsumerConfig{Durable: "other"})
	})
	c.feed("interest", 0, 3)
	mustHave(t, must(readSubject(t.TempDir(), nats.Config{URL: c.servers[0].url(), Subject: "interest.in"})), "0", "1", "2")
}

// TestNATSWithTLSAndFewestPermissions grants what docs/nats.md lists.
func TestNATSWithTLSAndFewestPermissions(t *testing.T) {
	needServers(t)
	t.Parallel()
	certificate, key := selfSigned(t)
	const both = `"$JS.API.STREAM.NAMES", "$JS.API.STREAM.INFO.shop", "$JS.API.STREAM.MSG.GET.shop"`
	user := func(name, subjects string) string {
		return fmt.Sprintf("{ user: %s, password: secret, permissions: { publish: [%s, %s], subscribe: [\"_INBOX.>\"] } }\n", name, both, subjects)
	}
	s := newNATSServer(t, fmt.Sprintf("tls { cert_file: %q, key_file: %q }\nauthorization { users: [\n{ user: admin, password: secret }\n", certificate, key)+
		user("source", `"$JS.API.CONSUMER.CREATE.shop.>", "$JS.API.CONSUMER.MSG.NEXT.shop.*", "$JS.API.CONSUMER.INFO.shop.*", "$JS.API.CONSUMER.DELETE.shop.*"`)+
		user("sink", `"shop.out", "$JS.API.STREAM.INFO.ACTORD_MARKERS", "$JS.API.STREAM.CREATE.ACTORD_MARKERS", "$JS.API.STREAM.MSG.GET.ACTORD_MARKERS", "_ACTORD.markers.*"`)+
		user("bare", `"shop.bare"`)+"] }").start()
	as := func(name, subject string) nats.Config {
		return nats.Config{URL: s.url(), Subject: subject, StopAtEnd: true, Options: []natsgo.Option{natsgo.UserInfo(name, "secret"), natsgo.RootCAs(certificate)}}
	}
	js := natsClient(t, s.url(), as("admin", "").Options...)
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "shop", Subjects: []string{"shop.>"}, MaxAge: time.Hour}))
	must(js.Publish(t.Context(), "shop.in", []byte("a")))

	check(t, run(t.TempDir(), natsCopy(as("source", "shop.in"), as("sink", "shop.out"))))
	mustHave(t, natsTexts(t, js, "shop", "shop.out"), "a")
	if markers := must(js.Stream(t.Context(), "ACTORD_MARKERS")).CachedInfo().State.Msgs; markers != 1 {
		t.Errorf("%d markers are kept", markers)
	}

	// A sink that may not keep its marker elsewhere works, and says so.
	in := as("source", "shop.in")
	in.StopAtEnd = false
	job := start(t, t.TempDir(), natsCopy(in, as("bare", "shop.bare")))
	eventually(t, "it commits, with trouble", func() bool {
		return job.Report().Delivered == 1 && natsTroubled(job, "cannot use the stream ACTORD_MARKERS")
	})

	mustSay(t, writeSubject(t.TempDir(), as("sink", "shop.forbidden"), messageOf("a")), "Permissions Violation", "shop.forbidden")
	_, err := readSubject(t.TempDir(), as("bare", "shop.in"))
	mustSay(t, err, "Permissions Violation", "CONSUMER.CREATE")
	untrusting := as("source", "shop.in")
	untrusting.Options = untrusting.Options[:1]
	_, err = readSubject(t.TempDir(), untrusting)
	mustSay(t, err, "certificate")
}

func TestNATSOutageIsShown(t *testing.T) {
	needServers(t)
	t.Parallel()
	s := newNATSServer(t, "").start()
	js := natsClient(t, s.url())
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "shop", Subjects: []string{"shop.>"}}))
	job := start(t, t.TempDir(), natsCopy(nats.Config{URL: s.url(), Subject: "shop.in"}, nats.Config{URL: s.url(), Subject: "shop.out"}))
	isCaughtUp := func() bool {
		report := job.Report()
		return len(report.Partitions) == 1 && report.Partitions[0].Lag == 0
	}
	eventually(t, "it has caught up", isCaughtUp)
	s.kill()
	eventually(t, "it is behind, and says why", func() bool {
		return !isCaughtUp() && natsTroubled(job, "reading from NATS: nats: no servers available")
	})
	s.start()
	eventually(t, "it has caught up again", func() bool { return isCaughtUp() && len(job.Report().Troubles) == 0 })
}
