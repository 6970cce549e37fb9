package daemon

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime/etcd"
)

type etcdSettings struct {
	etcd.Config
	authority, certificate, key string
}

func (s *etcdSettings) flags() []*flag.FlagSet {
	f := new(flag.FlagSet)
	f.Func("etcd", "Find nodes and elect owners in the etcd at this `address`. Repeat it, or use commas, for several members.", addressesTo(&s.Endpoints))
	f.StringVar(&s.Prefix, "etcd-prefix", "", "The `prefix` of this cluster's keys. Default: /actord/.")
	f.StringVar(&s.User, "etcd-user", "", "The `name` to log in with.")
	f.StringVar(&s.Password, "etcd-password", "", "That user's `password`. Others can see flags, so use the variable or the config file.")
	f.StringVar(&s.authority, "etcd-ca", "", "Use TLS, and check etcd against the authority in this `file`.")
	f.StringVar(&s.certificate, "etcd-cert", "", "Show etcd the certificate in this `file`.")
	f.StringVar(&s.key, "etcd-key", "", "The `file` with that certificate's key.")
	return []*flag.FlagSet{f}
}

// resolve reads the files, and checks what needs no network.
func (s *etcdSettings) resolve() error {
	files := s.authority + s.certificate + s.key
	if s.Endpoints == nil {
		if files+s.Prefix+s.User+s.Password != "" {
			return errors.New("the flags that start with --etcd- need --etcd")
		}
		return nil
	}
	if files != "" {
		s.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if s.authority != "" {
		pem, err := os.ReadFile(s.authority)
		if s.TLS.RootCAs = x509.NewCertPool(); err != nil {
			return fmt.Errorf("--etcd-ca: %w", err)
		} else if !s.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--etcd-ca: %s has no certificate in PEM", s.authority)
		}
	}
	if (s.certificate == "") != (s.key == "") {
		return errors.New("--etcd-cert and --etcd-key go together")
	} else if s.certificate != "" {
		own, err := tls.LoadX509KeyPair(s.certificate, s.key)
		if err != nil {
			return fmt.Errorf("--etcd-cert and --etcd-key: %w", err)
		}
		s.TLS.Certificates = []tls.Certificate{own}
	}
	if err, isBad := inspect.Plugged(etcd.WithElections(s.Config)).(error); isBad {
		return fmt.Errorf("--etcd: %w", errors.Unwrap(err))
	}
	return nil
}
