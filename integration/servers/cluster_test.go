//go:build unix

package servers_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"
)

var deaths = flag.Int("deaths", 4, "how many times to kill a node of each cluster, at a random moment")

// The tests of clusters do not run beside those that stop Kafka and PostgreSQL.
func TestAnyNodeMayDie(t *testing.T) {
	for server, store := range map[string]string{"kafka": "s3", "growing file": "directory"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			f, random := newFleet(t, server, store), rand.New(rand.NewPCG(1, 2))
			f.start("a", "b", "c")
			for death := range *deaths { // it is nearly always in a checkpoint or a commit
				victim, role := f.owner(), "owner"
				if death%2 == 1 {
					victim, role = f.other(victim), "helper"
				}
				f.work(time.Duration(random.IntN(300)) * time.Millisecond)
				f.kill(victim)
				t.Logf("flowing %v after the %s died", f.catchUp().Round(time.Millisecond), role)
				f.start(victim)
			}
			for i, moment := range []string{"dealing a durable job again", "starting a run of a durable job"} {
				f.killAt(moment, []string{f.other(f.owner()), f.owner()}[i])
			}
			f.owner()
			f.kill(f.names()...)
			f.start("a", "b", "c")
			t.Logf("flowing %v after all died", f.catchUp().Round(time.Millisecond))
			f.finish()
		})
	}
}

// killAt has a node join, so that the job is dealt again and restored, and kills another on the way.
func (f *fleet) killAt(moment, victim string) {
	doomed := f.nodes[victim]
	f.killOn.Store(&trigger{moment, func() { _ = doomed.Process.Kill() }})
	f.start("newcomer")
	f.until(moment, func() bool { return f.killOn.Load() == nil })
	f.kill(victim)
	f.Logf("flowing %v after a death on %q", f.catchUp().Round(time.Millisecond), moment)
	f.kill("newcomer")
	f.start(victim)
}

func TestFromThreeNodesToFiveAndToTwo(t *testing.T) {
	f := newFleet(t, "kafka", "s3")
	f.start("a", "b", "c")
	f.owner()
	f.start("d", "e")
	owner := f.owner()
	for _, name := range []string{f.other(owner), owner} {
		f.feed(100)
		f.stop(name)
		t.Logf("flowing %v after a node left", f.catchUp().Round(time.Millisecond))
	}
	f.kill(f.owner())
	f.finish()
}

func TestFilesAreDealtAndReadOnce(t *testing.T) {
	f := newFleet(t, "files", "directory")
	for range 12 {
		f.feed(800)
	}
	f.start("a", "b", "c")
	for _, pick := range []func(string) string{f.other, strings.Clone} {
		victim, before := pick(f.owner()), len(f.connector().output(t))
		f.until("it commits more", func() bool { return len(f.connector().output(t)) > before })
		f.kill(victim)
		f.start(victim)
	}
	if len(f.connector().output(t)) == len(f.want) {
		t.Fatal("the kills came too late")
	}
	for _, name := range f.names() {
		f.awaitExit(name, 0)
	}
	mustHave(t, f.connector().output(t), f.want...)
}

func TestAnOwnerThatThawsCommitsNothing(t *testing.T) {
	for _, server := range []string{"kafka", "postgres", "growing file"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, server, "s3")
			f.start("a", "b")
			for range max(*deaths/2, 1) {
				frozen := f.owner()
				f.feed(2000)
				time.Sleep(rand.N(60 * time.Millisecond))
				f.signal(frozen, syscall.SIGSTOP)
				t.Logf("flowing %v after the owner froze", f.catchUp().Round(time.Millisecond))
				f.signal(frozen, syscall.SIGCONT)
				if f.work(time.Second); f.owner() == frozen {
					t.Fatalf("%s is the owner again", frozen)
				}
			}
			f.finish()
		})
	}
}

func TestAJobWaitsForEtcdAndForItsStore(t *testing.T) {
	f := newFleet(t, "growing file", "s3")
	f.start("a", "b", "c")
	for server, name := range map[string]string{"etcd": "etcd at " + address(5), "s3": "s3://checkpoints"} {
		t.Cleanup(func() { control(t, "thaw", server); control(t, "start", server) })
		for _, outage := range [][2]string{{"freeze", "thaw"}, {"kill", "start"}} {
			owner := f.nodes[f.owner()]
			control(t, outage[0], server)
			f.until(fmt.Sprint("it says that it waits for ", name), func() bool {
				report := owner.report.Load()
				// Where the store fences by itself, a job goes on without etcd, and is not stalled.
				return strings.Contains(fmt.Sprint(report.Troubles), name) && (server == "etcd" || strings.Contains(report.Stalled, name))
			})
			t.Log(owner.report.Load().Troubles)
			f.work(2 * failAfter)
			control(t, outage[1], server)
			t.Logf("flowing %v after %s", f.catchUp().Round(time.Millisecond), outage)
		}
	}
	f.finish()
}
