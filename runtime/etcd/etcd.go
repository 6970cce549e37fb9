// Package etcd has a cluster's nodes find each other, and elect each job's owner, in etcd.
// Every node can then run the same program, and any of them may die.
package etcd

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/actord/actord/internal/cluster/election"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime"
)

// Config says how to reach etcd, which may be of version 3.4 or later.
type Config struct {
	// Endpoints are its members, each as host:port, or as a URL with http or https.
	Endpoints []string
	// Prefix begins every key, and so tells clusters apart. The default is "/actord/".
	Prefix string
	// User and Password are for etcd's own authentication. The user must be able to read and write the prefix.
	User, Password string
	// TLS may be nil. An https endpoint is then checked against the system's authorities.
	TLS *tls.Config
}

// WithElections puts a node in a cluster, as [runtime.WithCluster] does. That may be given too, and needs no Join.
//
// [runtime.Node.Deploy] then offers the node as the flow's owner. The first that offers runs it, and the rest
// stand by in turn. Their jobs end when the flow's input does. Draining or cancelling a job only withdraws its node.
// A durable flow goes on from its last checkpoint, and so needs [runtime.WithCheckpoints]. Any other starts
// afresh, so Deploy refuses one that has keyed state or a committing sink, unless its sources have flow.AllowRestartLoss.
//
// Nodes that have the version of the flow which last ran it go before those with another.
//
// [runtime.Start] fails if etcd refuses the user. While etcd does not answer no owner is elected, and reports say so.
func WithElections(c Config) (option runtime.Option) {
	c.Endpoints, c.Prefix = slices.Clone(c.Endpoints), strings.TrimSuffix(cmp.Or(c.Prefix, "/actord"), "/")+"/"
	if err := c.check(); err != nil {
		inspect.Plug(&option, fmt.Errorf("etcd.WithElections: %w", err))
	} else {
		inspect.Plug(&option, election.Dial(func() election.Registry { return &registry{Config: c} }))
	}
	return option
}

func (c Config) check() error {
	if len(c.Endpoints) == 0 {
		return errors.New("it takes the address of at least one member of etcd")
	}
	if (c.User == "") != (c.Password == "") {
		return errors.New("it takes both a user and a password, or neither")
	}
	for _, endpoint := range c.Endpoints {
		scheme, address, isURL := strings.Cut(strings.TrimSuffix(endpoint, "/"), "://")
		if !isURL {
			scheme, address = "", scheme
		}
		host, port, err := net.SplitHostPort(address)
		switch {
		case strings.Contains(address, "@"):
			return errors.New("an address has a user in it; give the user and the password by themselves")
		case err != nil || host == "" || port == "" || strings.Trim(port, "0123456789") != "" || isURL && scheme != "http" && scheme != "https":
			return fmt.Errorf("%q is no address of etcd, such as 10.0.0.1:2379 or https://etcd:2379", endpoint)
		case scheme == "http" && c.TLS != nil:
			return fmt.Errorf("it has certificates, but %q would not use them; write https", endpoint)
		}
	}
	return nil
}
