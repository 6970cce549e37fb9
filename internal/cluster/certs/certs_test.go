package certs

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func issue(t *testing.T, dir string, nodes ...string) []string {
	t.Helper()
	written, err := Issue(dir, nodes...)
	if err != nil {
		t.Fatal(err)
	}
	return written
}

func TestNodesAddedLaterShareTheAuthority(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	if first, second := issue(t, dir, "a"), issue(t, dir, "b"); len(first) != 5 || len(second) != 2 {
		t.Errorf("wrote %v, then %v", first, second)
	}
	a, errA := Load(dir, "a")
	b, errB := Load(dir, "b")
	if errA != nil || errB != nil {
		t.Fatal(errA, errB)
	}
	if err := a.TLS.VerifyPeerCertificate(b.TLS.Certificates[0].Certificate, nil); err != nil || !bytes.Equal(a.GossipKey, b.GossipKey) {
		t.Errorf("a does not accept b: %v", err)
	}
	for _, secret := range []string{"ca-key.pem", "a-key.pem", "gossip.key"} {
		if info, err := os.Stat(filepath.Join(dir, secret)); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s is not private: %v", secret, err)
		}
	}
}

func TestBadRequestsWriteNothing(t *testing.T) {
	dir := t.TempDir()
	issue(t, dir, "a")
	for node, want := range map[string]string{
		"a": "already has", "../x": "letters, digits", "": "letters, digits", "CA": "clash", "b-key": "clash", "Fine": "twice",
	} {
		if written, err := Issue(dir, "fine", node); err == nil || !strings.Contains(err.Error(), want) || written != nil {
			t.Errorf("%q: wrote %v with error %v, want %q", node, written, err, want)
		}
	}
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	other := t.TempDir()
	issue(t, other, "a")
	otherCA, _ := os.ReadFile(filepath.Join(other, "ca.pem"))
	for _, c := range []struct{ file, content, want string }{
		{"ca.pem", "junk", "holds no PEM"},
		{"ca.pem", string(otherCA), "not valid under"},
		{"a-key.pem", "", `certificate of node "a"`},
		{"gossip.key", "c2hvcnQ=", "32 bytes"},
	} {
		dir := t.TempDir()
		issue(t, dir, "a")
		if err := os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(dir, "a"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("bad %s: error = %v, want %q", c.file, err, c.want)
		}
	}
}
