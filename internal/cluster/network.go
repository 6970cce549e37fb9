package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/google/uuid"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/cluster/certs"
	"github.com/actord/actord/internal/cluster/election"
	"github.com/actord/actord/internal/cluster/membership"
	"github.com/actord/actord/internal/cluster/transport"
)

const (
	defaultFailAfter = 10 * time.Second
	minFailAfter     = 100 * time.Millisecond
	maxFailAfter     = 24 * time.Hour
)

// Config is all that a node is told of its cluster.
type Config struct {
	Membership
	Checkpoints checkpoint.Place
	Registry    election.Dial // nil unless owners are elected
}

// Membership is runtime.ClusterConfig, which says what the fields mean.
type Membership struct {
	Node      string
	Listen    string
	Advertise string
	Join      []string
	CertDir   string
	Insecure  bool
	FailAfter time.Duration
}

// Resolve fills in the defaults, and checks what needs no network.
func (c Membership) Resolve() (Membership, error) {
	if c.Node == "" {
		host, err := os.Hostname()
		if err != nil {
			return c, fmt.Errorf("the node needs a name: %w", err)
		}
		c.Node = host
	}
	c.Listen = cmp.Or(c.Listen, "127.0.0.1:0")
	c.FailAfter = cmp.Or(c.FailAfter, defaultFailAfter)
	problems := []error{certs.CheckName(c.Node)}
	if c.FailAfter < minFailAfter || c.FailAfter > maxFailAfter {
		problems = append(problems, fmt.Errorf("FailAfter is %v, and must be from %v to %v", c.FailAfter, minFailAfter, maxFailAfter))
	}
	if c.Insecure && c.CertDir != "" {
		problems = append(problems, errors.New("the cluster has certificates and is also marked insecure; choose one"))
	}
	for _, seed := range c.Join {
		if host, port, err := membership.SplitAddress(seed); err != nil {
			problems = append(problems, fmt.Errorf("cannot join: %w", err))
		} else if host == "" || port == 0 {
			problems = append(problems, fmt.Errorf("cannot join: address %q needs a host and a port", seed))
		}
	}
	return c, errors.Join(problems...)
}

// A Network finds other nodes and carries frames to them, or loses them.
type Network interface {
	Self() membership.Member
	// Members returns the other nodes that may be there.
	Members() []membership.Member
	Send(to netip.AddrPort, frame []byte)
	// Redial says that an address has gone quiet.
	Redial(netip.AddrPort)
	// Forget says that nobody is at an address any more.
	Forget(netip.AddrPort)
	Close()
}

// A Listener is what a network tells of frames and members. Neither call blocks.
type Listener struct {
	Receive func(frame []byte)
	Changed func()
	Logger  *slog.Logger
}

// An Opener starts a network.
type Opener func(context.Context, Config, Listener) (Network, error)

// sockets is the real network: one port, for gossip and links.
type sockets struct {
	*transport.Transport
	*membership.List
	self membership.Member
}

func (s sockets) Self() membership.Member { return s.self }

func (s sockets) Send(to netip.AddrPort, frame []byte) {
	_ = s.Transport.Send(to, frame) // a refusal is one more way to lose a frame
}

func (s sockets) Redial(to netip.AddrPort) {
	s.Transport.Redial(to)
	s.Greet(to) // the node may have been restarted, and have no address to join
}

func (s sockets) Close() {
	s.List.Close()
	s.Transport.Close()
}

// OpenSockets is the Opener of the real network.
func OpenSockets(ctx context.Context, config Config, l Listener) (Network, error) {
	listen, advertise, err := config.addresses(ctx)
	if err != nil {
		return nil, err
	}
	var credentials certs.Credentials
	if config.CertDir != "" {
		if credentials, err = certs.Load(config.CertDir, config.Node); err != nil {
			return nil, err
		}
	}
	var s sockets
	var gossip *membership.Network
	// A free TCP port may be taken for UDP.
	for tries := 10; ; tries-- {
		gossip = membership.NewNetwork()
		s.Transport, err = transport.Listen(transport.Config{
			Listen: listen, Advertise: advertise, TLS: credentials.TLS, Logger: l.Logger,
			Receive: l.Receive, Divert: gossip.Accept, DivertOn: membership.StreamMark,
		})
		if err != nil {
			gossip.Close()
			return nil, err
		}
		if err = gossip.Bind(s.Bound()); err == nil {
			break
		}
		gossip.Close()
		s.Transport.Close()
		if listen.Port() != 0 || tries == 0 {
			return nil, fmt.Errorf("cannot serve on %s: %w", listen, err)
		}
	}
	s.self = membership.Member{Name: config.Node, Incarnation: uuid.New(), Addr: s.Addr()}
	s.List, err = membership.Start(gossip, membership.Config{
		Self: s.self, Seeds: config.Join, Key: credentials.GossipKey, Logger: l.Logger, OnChange: l.Changed,
	})
	if err != nil {
		s.Transport.Close()
		return nil, err
	}
	return s, nil
}

func (c Config) addresses(ctx context.Context) (listen, advertise netip.AddrPort, err error) {
	resolve := func(use, address string) netip.AddrPort {
		all, problem := membership.Resolve(ctx, address)
		if problem != nil {
			err = cmp.Or(err, fmt.Errorf("cannot %s: %w", use, problem))
			return netip.AddrPort{}
		}
		return all[0]
	}
	listen = resolve("listen", c.Listen)
	advertise = listen
	if c.Advertise != "" {
		advertise = resolve("advertise", c.Advertise)
	}
	switch {
	case err != nil:
	case !listen.Addr().IsLoopback() && c.CertDir == "" && !c.Insecure:
		err = fmt.Errorf("listening on %s would let anyone who reaches it join the cluster; "+
			"give a directory of certificates from `actord certs`, or mark the cluster insecure", c.Listen)
	case advertise.Addr().IsUnspecified():
		err = fmt.Errorf("other nodes cannot dial %s; listen on one address, or give an address to advertise", cmp.Or(c.Advertise, c.Listen))
	}
	return listen, advertise, err
}
