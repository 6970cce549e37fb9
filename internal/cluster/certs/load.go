package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Credentials are one node's proof that it belongs to a cluster.
type Credentials struct {
	// TLS serves both for dialling and for listening. It accepts only peers
	// with a certificate from the cluster's authority.
	TLS       *tls.Config
	GossipKey []byte
}

// Load reads a node's credentials from dir, and checks that its peers would
// accept them.
func Load(dir, node string) (Credentials, error) {
	caPath := certPath(dir, authority)
	caPEM, err := os.ReadFile(caPath)
	if err != nil {
		return Credentials{}, fmt.Errorf("reading the cluster's authority: %w; `actord certs` makes one", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(caPEM) {
		return Credentials{}, fmt.Errorf("%s holds no PEM certificate", caPath)
	}
	own, err := tls.LoadX509KeyPair(certPath(dir, node), keyPath(dir, node))
	if err != nil {
		return Credentials{}, fmt.Errorf("reading the certificate of node %q in %s: %w; `actord certs` issues one", node, dir, err)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if err := verify(own.Certificate, roots, usage); err != nil {
			return Credentials{}, fmt.Errorf("%s is not valid under %s: %w", certPath(dir, node), caPath, err)
		}
	}
	key, err := loadGossipKey(filepath.Join(dir, gossipFile))
	return Credentials{GossipKey: key, TLS: &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{own},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    roots,
		// Addresses change, so a peer is known by its authority and not by its
		// host name. The check below replaces the standard one.
		InsecureSkipVerify:     true,
		SessionTicketsDisabled: true,
		VerifyPeerCertificate: func(chain [][]byte, _ [][]*x509.Certificate) error {
			return verify(chain, roots, x509.ExtKeyUsageServerAuth)
		},
	}}, err
}

func verify(chain [][]byte, roots *x509.CertPool, usage x509.ExtKeyUsage) error {
	if len(chain) == 0 {
		return errors.New("no certificate")
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, der := range chain[1:] {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		options.Intermediates.AddCert(cert)
	}
	leaf, err := x509.ParseCertificate(chain[0])
	if err == nil {
		_, err = leaf.Verify(options)
	}
	return err
}

func loadGossipKey(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the gossip key: %w; `actord certs` makes one", err)
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")))
	if err != nil || len(key) != 32 {
		return nil, fmt.Errorf("%s must hold 32 bytes in base64", path)
	}
	return key, nil
}
