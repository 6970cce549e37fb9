package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/status"

	"github.com/actord/actord/internal/cluster/election"
)

// registry is an election.Registry.
type registry struct {
	Config
	// The client is made at the first request, since making it may wait for etcd.
	connecting sync.Mutex
	client     *clientv3.Client
	// cause is gRPC's last error. The client has only "deadline exceeded" for a refused connection or a bad certificate.
	cause atomic.Pointer[string]
	login login
}

// answerWithin bounds a request whose caller has set no bound.
const answerWithin = 2 * time.Second

func (r *registry) Key(key string) string { return r.Prefix + key }

func (r *registry) String() string { return "etcd at " + strings.Join(r.Endpoints, ",") }

func (r *registry) connect() (_ *clientv3.Client, err error) {
	r.connecting.Lock()
	defer r.connecting.Unlock()
	if r.client != nil {
		return r.client, nil
	}
	// By default gRPC comes to wait two minutes between tries.
	soon := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: 2 * time.Second}
	r.client, err = clientv3.New(clientv3.Config{
		Endpoints: r.Endpoints, TLS: r.TLS, Logger: zap.NewNop(),
		DialTimeout: 2 * time.Second, DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 2 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(soon), grpc.WithChainUnaryInterceptor(r.intercept)},
	})
	return r.client, err
}

// intercept sees each error before the client does.
func (r *registry) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	err := call(ctx, method, request, reply, conn, opts...)
	if _, cause, has := strings.Cut(status.Convert(err).Message(), "error: "); has {
		r.cause.Store(&cause)
	} else if err == nil {
		r.cause.Store(nil)
	}
	if r.User != "" && isStaleToken(err) {
		return errStaleToken
	}
	return err
}

// do has a member that is cut off from the rest refuse the request, and not sit on it.
func (r *registry) do(ctx context.Context, request func(context.Context, *clientv3.Client) error) error {
	client, err := r.connect()
	if err == nil {
		err = r.asUser(clientv3.WithRequireLeader(ctx), client, request)
	}
	switch known := rpctypes.Error(err); {
	case errors.Is(known, rpctypes.ErrLeaseNotFound):
		return election.ErrExpired
	case errors.Is(known, rpctypes.ErrAuthFailed), errors.Is(known, rpctypes.ErrPermissionDenied):
		return fmt.Errorf("%w: %w", election.ErrDenied, known)
	case errors.Is(known, rpctypes.ErrUserEmpty):
		return fmt.Errorf("%w: it asks for a user and a password", election.ErrDenied)
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New(*cmp.Or(r.cause.Load(), new("it does not answer")))
	}
	return err
}

func (r *registry) Grant(ctx context.Context, ttl time.Duration) (lease int64, err error) {
	err = r.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
		granted, err := client.Grant(ctx, int64(ttl/time.Second))
		if err == nil {
			lease = int64(granted.ID)
		}
		return err
	})
	return lease, err
}

func (r *registry) Renew(ctx context.Context, lease int64) error {
	return r.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.KeepAliveOnce(ctx, clientv3.LeaseID(lease))
		return err
	})
}

func (r *registry) Revoke(ctx context.Context, lease int64) error {
	return r.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Revoke(ctx, clientv3.LeaseID(lease))
		return err
	})
}

func (r *registry) Get(ctx context.Context, key string) (entry election.Entry, err error) {
	err = r.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
		found, err := client.Get(ctx, r.Prefix+key)
		if err == nil && len(found.Kvs) > 0 {
			entry = entryOf(found.Kvs[0])
		}
		return err
	})
	return entry, err
}

func entryOf(kv *mvccpb.KeyValue) election.Entry {
	return election.Entry{Value: string(kv.Value), Revision: kv.ModRevision, Lease: kv.Lease}
}

func (r *registry) Put(ctx context.Context, key, value string, lease int64, guards map[string]int64) (revision int64, err error) {
	var conditions []clientv3.Cmp
	for guard, at := range guards {
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(r.Prefix+guard), "=", at))
	}
	err = r.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
		done, err := client.Txn(ctx).If(conditions...).Then(clientv3.OpPut(r.Prefix+key, value, clientv3.WithLease(clientv3.LeaseID(lease)))).Commit()
		if err != nil {
			return err
		}
		if revision = done.Header.Revision; !done.Succeeded {
			return election.ErrGuard
		}
		return nil
	})
	return revision, err
}

func (r *registry) Delete(ctx context.Context, key string) error {
	return r.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Delete(ctx, r.Prefix+key)
		return err
	})
}

func (r *registry) Close() {
	if r.client != nil {
		_ = r.client.Close() // it has only the context's error to give
	}
}
