package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	authority  = "ca"
	gossipFile = "gossip.key"

	authorityLife = 10 * 365 * 24 * time.Hour
	nodeLife      = 2 * 365 * 24 * time.Hour
	// backdate lets a node whose clock is behind accept a new certificate.
	backdate = 24 * time.Hour
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// CheckName returns an error unless name can be a node's.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("node name %q must be 1 to 128 letters, digits, dots, hyphens or underscores, starting with a letter or digit", name)
	}
	return nil
}

func certPath(dir, name string) string { return filepath.Join(dir, name+".pem") }
func keyPath(dir, name string) string  { return filepath.Join(dir, name+"-key.pem") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Issue writes a certificate and key for each node into dir, and the authority
// and gossip key if dir has none. It never replaces a file, and returns the
// paths that it wrote.
func Issue(dir string, nodes ...string) ([]string, error) {
	if err := checkNew(dir, nodes); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%q cannot be the directory for certificates: %w", dir, err)
	}
	is := issuer{dir: dir}
	ca, err := is.authority()
	if err == nil && !exists(filepath.Join(dir, gossipFile)) {
		key := make([]byte, 32)
		_, _ = rand.Read(key) // it never fails
		err = is.write(filepath.Join(dir, gossipFile), 0o600, []byte(base64.StdEncoding.EncodeToString(key)+"\n"))
	}
	for _, node := range nodes {
		if err != nil {
			break
		}
		err = is.issue(node, &ca, &x509.Certificate{
			Subject:     pkix.Name{CommonName: node},
			DNSNames:    []string{node},
			NotAfter:    time.Now().Add(nodeLife),
			KeyUsage:    x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		})
	}
	return is.written, err
}

func checkNew(dir string, nodes []string) error {
	seen := map[string]bool{}
	for _, node := range nodes {
		if err := CheckName(node); err != nil {
			return err
		}
		folded := strings.ToLower(node) // some file systems ignore case
		switch {
		case folded == authority || strings.HasSuffix(folded, "-key"):
			return fmt.Errorf("node name %q would clash with the name of another file in %s; choose another", node, dir)
		case seen[folded]:
			return fmt.Errorf("node %q is named twice", node)
		case exists(certPath(dir, node)) || exists(keyPath(dir, node)):
			return fmt.Errorf("node %q already has a certificate or key in %s; remove %s.pem and %s-key.pem to issue new ones", node, dir, node, node)
		}
		seen[folded] = true
	}
	return nil
}

type issuer struct {
	dir     string
	written []string
}

func (is *issuer) authority() (tls.Certificate, error) {
	cert, key := certPath(is.dir, authority), keyPath(is.dir, authority)
	if !exists(cert) && !exists(key) {
		err := is.issue(authority, nil, &x509.Certificate{
			Subject:               pkix.Name{CommonName: "actord cluster CA"},
			NotAfter:              time.Now().Add(authorityLife),
			KeyUsage:              x509.KeyUsageCertSign,
			IsCA:                  true,
			BasicConstraintsValid: true,
			MaxPathLenZero:        true,
		})
		if err != nil {
			return tls.Certificate{}, err
		}
	}
	ca, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return ca, fmt.Errorf("adding a node needs both %s and %s: %w", cert, key, err)
	} else if end := ca.Leaf.NotAfter; time.Now().After(end) {
		return ca, fmt.Errorf("the authority %s expired on %s; make new certificates for all nodes in an empty directory", cert, end.Format(time.DateOnly))
	}
	return ca, nil
}

// issue makes a key and signs its certificate: with ca or, if that is nil, itself.
func (is *issuer) issue(name string, ca *tls.Certificate, template *x509.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template.NotBefore = time.Now().Add(-backdate)
	parent, signer := template, crypto.PrivateKey(key)
	if ca != nil {
		if parent, signer = ca.Leaf, ca.PrivateKey; parent.NotAfter.Before(template.NotAfter) {
			template.NotAfter = parent.NotAfter
		}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return fmt.Errorf("signing the certificate of %q: %w", name, err)
	}
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := is.write(keyPath(is.dir, name), 0o600, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})); err != nil {
		return err
	}
	return is.write(certPath(is.dir, name), 0o644, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
}

func (is *issuer) write(path string, mode fs.FileMode, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	is.written = append(is.written, path)
	return nil
}
