//go:build unix

package servers_test

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/actord/actord/internal/fake"
)

// startEtcd runs one for a test alone, by way of a prefix such as "ip netns exec".
func startEtcd(t *testing.T, prefix []string, clients string, flags ...string) (kill func()) {
	peers := "http://" + freeAddress()
	args := slices.Concat(prefix, []string{
		filepath.Join(serversDir, "etcd.bin", "etcd"), "--data-dir", t.TempDir(), "--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default=" + peers,
	}, flags)
	server := exec.CommandContext(t.Context(), args[0], args[1:]...)
	var log fake.Transcript
	server.Stderr = &log
	check(t, server.Start())
	kill = sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	t.Cleanup(func() {
		kill()
		if t.Failed() {
			t.Log(log.String())
		}
	})
	return kill
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

func TestEtcdWithTLSAndAPassword(t *testing.T) {
	f := newFleet(t, "growing file", "directory")
	certificate, key := selfSigned(t)
	stranger, _ := selfSigned(t)
	url := "https://" + freeAddress()
	// Tokens soon expire, so that nodes have to log in again.
	startEtcd(t, nil, url, "--cert-file", certificate, "--key-file", key, "--trusted-ca-file", certificate, "--client-cert-auth", "--bcrypt-cost", "4",
		"--auth-token", fmt.Sprintf("jwt,pub-key=%s,priv-key=%s,sign-method=ES256,ttl=3s", certificate, key))
	for _, command := range []string{
		"user add root:other", "user grant-role root root", "user add actord:secret", "role add actord", "user grant-role actord actord",
		"role grant-permission actord --prefix readwrite /" + f.Name + "/", "auth enable",
	} {
		eventually(t, command, func() bool {
			flags := []string{"--endpoints", url, "--cacert", certificate, "--cert", certificate, "--key", key}
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			return exec.CommandContext(ctx, filepath.Join(serversDir, "etcd.bin", "etcdctl"), append(flags, strings.Fields(command)...)...).Run() == nil
		})
	}
	f.flags[1] = url
	f.flags = append(f.flags, "--etcd-ca", certificate, "--etcd-cert", certificate, "--etcd-key", key, "--etcd-user", "actord", "--etcd-password", "secret")
	wrong := map[string][]string{"password": {"--etcd-password", "guess"}, "prefix": {"--etcd-prefix", "/theirs"}, "authority": {"--etcd-ca", stranger}}
	f.place = func(name string) (_, _ []string) { return nil, wrong[name] }

	for name, cause := range map[string]string{"password": "invalid user ID or password", "prefix": "permission denied"} {
		f.start(name)
		if f.awaitExit(name, 1); !strings.Contains(f.log.String(), cause) {
			t.Fatalf("a wrong %s should be named", name)
		}
	}
	f.start("authority")
	f.until("it names the certificate", func() bool { return strings.Contains(f.nodes["authority"].report.Load().Stalled, "x509") })
	f.kill("authority")

	f.start("a", "b")
	owner := f.owner()
	f.work(5 * time.Second)
	f.kill(owner)
	if f.finish(); strings.Contains(f.log.String(), "secret") {
		t.Error("the password is in the log")
	}
}
