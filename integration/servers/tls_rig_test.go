package servers_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// selfSigned writes a certificate for loopback that is its own authority, and its key.
func selfSigned(t *testing.T) (certificate, key string) {
	private, dir := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), t.TempDir()
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = "test"
	write := func(kind string, der []byte) string {
		check(t, os.WriteFile(filepath.Join(dir, kind), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return filepath.Join(dir, kind)
	}
	return write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))),
		write("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(private)))
}
