package servers_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// namespaces are a network namespace for each host, and one that routes between them. None has a way out.
type namespaces struct {
	t       *testing.T
	router  string
	subnets map[string]string
}

func newNamespaces(t *testing.T, hosts ...string) *namespaces {
	n := &namespaces{t: t, router: unique(), subnets: map[string]string{}}
	if out, err := exec.Command("ip", "netns", "add", n.router).CombinedOutput(); err != nil {
		t.Skipf("it needs to make network namespaces: %v: %s", err, out)
	}
	t.Cleanup(func() { n.ip("netns delete %s", n.router) })
	check(t, exec.Command("ip", "netns", "exec", n.router, "sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward").Run())
	for i, host := range hosts {
		own, subnet := n.router+host, fmt.Sprint("10.99.", i)
		n.subnets[host] = subnet
		n.ip("netns add %s", own)
		t.Cleanup(func() { n.ip("netns delete %s", own) })
		n.ip("-n %s link add to-%s up type veth peer name wire netns %s", n.router, host, own)
		n.ip("-n %s address add %s.1/24 dev to-%s", n.router, subnet, host)
		n.ip("-n %s address add %s.2/24 dev wire", own, subnet)
		n.ip("-n %s link set wire up", own)
		n.ip("-n %s link set lo up", own)
		n.ip("-n %s route add default via %s.1", own, subnet)
	}
	return n
}

func (n *namespaces) ip(format string, args ...any) {
	n.t.Helper()
	command := fmt.Sprintf(format, args...)
	if out, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput(); err != nil {
		n.t.Fatalf("ip %s: %v: %s", command, err, out)
	}
}

func (n *namespaces) inside(host string) []string {
	return []string{"ip", "netns", "exec", n.router + host}
}
func (n *namespaces) address(host string) string { return n.subnets[host] + ".2" }

// rule adds or deletes those that silently drop what goes from the one host of each pair to the other.
func (n *namespaces) rule(action string, pairs [][2]string) {
	for _, pair := range pairs {
		n.ip("-n %s rule %s from %s to %s blackhole", n.router, action, n.address(pair[0]), n.address(pair[1]))
	}
}

// Every node can still write to the checkpoints and to the output, so only fencing keeps an old owner out.
func TestAJobFlowsThroughAnyPartition(t *testing.T) {
	needServers(t)
	n := newNamespaces(t, "a", "b", "c", "etcd")
	f, etcd := newFleet(t, "growing file", "directory"), "http://"+n.address("etcd")+":2379"
	startEtcd(t, n.inside("etcd"), etcd)
	f.flags[1] = etcd
	f.place = func(name string) (_, _ []string) {
		return n.inside(name), []string{"--listen", n.address(name) + ":7946", "--insecure"}
	}
	f.start("a", "b", "c")
	for _, cut := range []string{
		"owner>etcd etcd>owner owner>first first>owner owner>second second>owner", "etcd>owner", "owner>etcd",
		"owner>first owner>second", "first>owner", "first>second",
	} {
		roles := map[string]string{"owner": f.owner(), "etcd": "etcd"}
		for _, name := range f.names() {
			if name != roles["owner"] {
				roles["first"], roles["second"] = name, roles["first"]
			}
		}
		var pairs [][2]string
		for pair := range strings.FieldsSeq(cut) {
			from, to, _ := strings.Cut(pair, ">")
			pairs = append(pairs, [2]string{roles[from], roles[to]})
		}
		f.feed(500)
		fmt.Fprintln(&f.log, "--- cutting", pairs)
		n.rule("add", pairs)
		t.Logf("flowing %v after cutting %s", f.catchUp().Round(time.Millisecond), cut)
		n.rule("delete", pairs)
	}
	f.finish()
}
