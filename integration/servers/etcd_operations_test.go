//go:build unix

package servers_test

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// ownEtcd is one that a test may fill, kill and restore.
type ownEtcd struct {
	t     *testing.T
	url   string
	flags []string // of etcdctl
	kill  func()
}

// withOwnEtcd points a fleet at one.
func withOwnEtcd(f *fleet, flags ...string) *ownEtcd {
	e := &ownEtcd{t: f.T, url: "http://" + freeAddress()}
	e.kill = startEtcd(f.T, nil, e.url, flags...)
	f.flags[1] = e.url
	eventually(f.T, "etcd is up", func() bool { return e.command("endpoint", "health").Run() == nil })
	return e
}

func (e *ownEtcd) command(args ...string) *exec.Cmd {
	args = append(append([]string{"--endpoints", e.url, "--command-timeout", "30s"}, e.flags...), args...)
	return exec.CommandContext(e.t.Context(), filepath.Join(serversDir, "etcd.bin", "etcdctl"), args...)
}

func (e *ownEtcd) control(args ...string) {
	e.t.Helper()
	if out, err := e.command(args...).CombinedOutput(); err != nil {
		e.t.Fatalf("etcdctl %.40q: %v\n%s", args, err, out)
	}
}

func (e *ownEtcd) metric(pattern string) float64 {
	response := must(http.DefaultClient.Do(must(http.NewRequestWithContext(e.t.Context(), http.MethodGet, e.url+"/metrics", nil))))
	defer func() { _ = response.Body.Close() }()
	found := regexp.MustCompile(`(?m)^` + pattern + ` (\S+)$`).FindSubmatch(must(io.ReadAll(response.Body)))
	return must(strconv.ParseFloat(string(found[1]), 64))
}

func TestAJobAtWorkNeitherFillsEtcdNorLogsInAgain(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "growing file", "directory")
	e := withOwnEtcd(f, "--bcrypt-cost", "4", "--quota-backend-bytes", "1000000")
	e.control("user", "add", "root:secret")
	e.control("auth", "enable")
	e.flags = []string{"--user", "root:secret"}
	f.flags = append(f.flags, "--etcd-user", "root", "--etcd-password", "secret", "--fail-after", "5s")
	f.start("a")
	report := &f.nodes[f.owner()].report
	f.catchUp()

	const logins, renewals = `grpc_server_started_total\{grpc_method="Authenticate"[^}]*\}`, "etcd_debugging_lease_renewed_total"
	const revision = "etcd_debugging_mvcc_current_revision"
	advance := func(checkpoints uint64) {
		first, renewed := report.Load().Checkpoint.Number, e.metric(renewals)
		f.until("it takes checkpoints, and renews its lease", func() bool {
			return report.Load().Checkpoint.Number > first+checkpoints && e.metric(renewals) > renewed+1
		})
	}
	advance(1)
	loginsBefore, revisionBefore := e.metric(logins), e.metric(revision)
	advance(20)
	if logins, revisions := e.metric(logins)-loginsBefore, e.metric(revision)-revisionBefore; logins > 0 || revisions > 0 {
		t.Errorf("it logged in %v times, and made %v revisions", logins, revisions)
	}
	f.catchUp()

	fill := e.command("put", "/another")
	fill.Stdin = strings.NewReader(strings.Repeat("x", 820_000))
	check(t, fill.Run())
	eventually(t, "etcd has grown", func() bool { return e.metric("etcd_mvcc_db_total_size_in_bytes") > 820_000 })
	f.start("b") // which looks at once
	f.until("it says that etcd is nearly full", func() bool {
		return strings.Contains(fmt.Sprint(f.nodes["b"].report.Load().Troubles), "of its quota of 1.0 MB")
	})
}

func TestAStandbyTakesOverAfterEtcdIsRestoredFromASnapshot(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "growing file", "directory")
	e := withOwnEtcd(f)
	f.start("a")
	f.owner()
	f.start("b")
	owner, dir := f.owner(), t.TempDir()
	e.control("snapshot", "save", dir+"/snapshot")
	for i := range 10 { // so that the nodes have watched revisions which the snapshot will not reach again
		e.control("put", "/"+f.Name+"/live/ended/another", fmt.Sprint(i))
	}
	f.catchUp()
	e.kill()
	e.control("snapshot", "restore", dir+"/snapshot", "--data-dir", dir+"/restored")
	startEtcd(t, nil, e.url, "--data-dir", dir+"/restored")
	f.catchUp()
	f.stop(owner)
	f.finish()

	f.flags[3] = t.TempDir()
	f.start("c")
	f.awaitExit("c", 1)
	if !strings.Contains(f.log.String(), `delete the key \"/`+f.Name+"/checkpoints/") {
		t.Error("a node with an empty store should name the way out")
	}
}
