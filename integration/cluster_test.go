//go:build unix

package integration_test

import (
	"crypto/rand"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/actord/actord/internal/cluster/certs"
	"github.com/actord/actord/runtime"
)

// A test that expects no death gives a loaded machine all the time it may need.
var (
	patient = runtime.ClusterConfig{FailAfter: time.Minute}
	hasty   = runtime.ClusterConfig{FailAfter: 2 * time.Second}
)

func chain(config runtime.ClusterConfig, count ...string) nodeSpec {
	return nodeSpec{Cluster: config, Relay: []string{"b"}, Count: count}
}

func TestClusterConnectionsCutAgainAndAgain(t *testing.T) {
	r := newRig(t, chain(patient, "c"))
	r.start("a", "b", "c")
	for range 12 {
		r.awaitFlow("c")
		for _, p := range r.proxies {
			p.cut()
		}
	}
	r.wantExactlyOnce()
}

func TestClusterPeersFrozenAndResumed(t *testing.T) {
	r := newRig(t, chain(patient, "c"))
	r.start("a", "b", "c")
	for _, name := range []string{"c", "a"} {
		r.awaitFlow("c")
		r.signal(syscall.SIGSTOP, name)
		time.Sleep(time.Second)
		r.signal(syscall.SIGCONT, name)
	}
	r.awaitFlow("c")
	r.wantExactlyOnce()
}

func TestClusterKillWithAStandby(t *testing.T) {
	r := newRig(t, chain(hasty, "c", "b"))
	r.start("a", "b", "c")
	r.awaitFlow("c")
	r.kill("c")
	r.awaitFlow("b")
	r.wantAtLeastOnce()
}

func TestClusterKillWithNoStandby(t *testing.T) {
	r := newRig(t, chain(patient, "c")) // a successor at its address is proof enough of a death
	r.start("a", "b", "c")
	r.awaitFlow("c")
	r.kill("c")
	r.start("c")
	r.awaitLog("moving stages")
	r.awaitFlow("c")
	r.wantAtLeastOnce()
}

func TestClusterNodeThoughtDeadComesBack(t *testing.T) {
	r := newRig(t, chain(hasty, "c", "b"))
	r.start("a", "b", "c")
	r.awaitFlow("c")
	r.signal(syscall.SIGSTOP, "c")
	r.awaitFlow("b")
	r.signal(syscall.SIGCONT, "c")
	r.awaitLog("stopping a job whose owner has gone") // it has learnt that its epoch is over
	r.awaitFlow("c")
	r.wantAtLeastOnce()
}

func TestClusterRollingRestart(t *testing.T) {
	r := newRig(t, nodeSpec{Cluster: patient, Relay: []string{"b", "c"}, Count: []string{"b", "c"}, Replicas: 4})
	r.start("a", "b", "c")
	for _, name := range []string{"b", "c"} {
		r.awaitFlow("b")
		r.awaitFlow("c")
		r.stop(name)
		r.start(name)
	}
	r.awaitFlow("c")
	r.wantExactlyOnce()
}

func TestClusterStartsInAnyOrderAndTwoStopTogether(t *testing.T) {
	r := newRig(t, chain(patient, "c"))
	r.start("c", "a", "b")
	r.awaitFlow("c")
	r.stop("b", "c")
	r.start("c", "b")
	r.awaitFlow("c")
	r.stop("a", "b", "c")
	r.wantExactlyOnce()
}

func TestClusterFreesTheJobOfADeadOwner(t *testing.T) {
	r := newRig(t, chain(hasty, "c"))
	r.start("a", "b", "c")
	r.awaitFlow("c")
	r.kill("a")
	r.await("both nodes to free the job", func() bool { return strings.Count(r.logged(), "whose owner has gone") >= 2 })
	r.stop("b", "c")
}

func TestClusterUnderTLSKeepsStrangersOut(t *testing.T) {
	ours, theirs := t.TempDir(), t.TempDir()
	for _, dir := range []string{ours, theirs} {
		if _, err := certs.Issue(dir, "a", "b", "c"); err != nil {
			t.Fatal(err)
		}
	}
	spec := chain(patient, "c", "b")
	spec.Cluster.CertDir, spec.Large = ours, 16<<20
	r := newRig(t, spec)
	r.start("a", "b")
	for _, dir := range []string{"", theirs} {
		spec.Cluster.CertDir = dir
		warnings := strings.Count(r.logged(), "cannot join yet")
		r.startAs("c", spec)
		r.await("the stranger to be refused", func() bool { return strings.Count(r.logged(), "cannot join yet") > warnings })
		r.kill("c")
	}
	garbage := make([]byte, 1400)
	for _, network := range []string{"tcp", "udp"} {
		for _, first := range []byte{0x16, 244, 'P'} { // how TLS, gossip and HTTP/2 begin
			_, _ = rand.Read(garbage)
			garbage[0] = first
			conn, err := net.Dial(network, r.proxies["b"].addr())
			if err != nil {
				t.Fatal(err)
			}
			_, _ = conn.Write(garbage)
			_ = conn.Close()
		}
	}
	r.await("the large record", func() bool { return len(r.sunk()) > 200 })
	if r.wantExactlyOnce(); strings.Contains(r.logged(), "peer=c") {
		t.Error("a stranger joined")
	}
}

func TestClusterOutlivesANodeWithAnotherGraph(t *testing.T) {
	spec := chain(patient, "c", "b")
	r := newRig(t, spec)
	r.start("a", "b")
	r.awaitFlow("b")
	spec.Replicas = 3
	r.startAs("c", spec)
	r.awaitLog("its graph of the flow is different")
	r.awaitFlow("b")
	r.stop("c")
	r.wantExactlyOnce()
}
