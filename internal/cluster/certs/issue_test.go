package certs

import (
	"crypto/tls"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoCertificateOutlivesItsAuthority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, end := t.TempDir(), time.Now().Add(authorityLife)
		_, _ = Issue(dir, "a")
		time.Sleep(authorityLife - time.Hour)
		_, _ = Issue(dir, "b")
		if b, err := tls.LoadX509KeyPair(certPath(dir, "b"), keyPath(dir, "b")); err != nil || !b.Leaf.NotAfter.Equal(end) {
			t.Errorf("got %+v, %v", b.Leaf, err)
		}
		time.Sleep(2 * time.Hour)
		if _, err := Issue(dir, "c"); err == nil || !strings.Contains(err.Error(), "expired on") {
			t.Errorf("after its end: %v", err)
		}
		if _, err := Issue(filepath.Join(certPath(dir, "a"), "below a file"), "a"); err == nil || !strings.Contains(err.Error(), "cannot be the directory") {
			t.Errorf("in a bad directory: %v", err)
		}
	})
}
