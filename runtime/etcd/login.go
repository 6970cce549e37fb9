package etcd

import (
	"context"
	"errors"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"
)

// A login is a user's token, which is kept for as long as etcd takes it.
//
// The client is not given the user, for two reasons. It would log in for each stream that it opens, and so for each renewal of
// a lease, and checking a password is made to be slow. And it would send an expired token with its next login, which etcd 3.4 refuses.
type login struct {
	mu      sync.Mutex
	current *string // nil until it has logged in; empty if etcd asks for no user
}

// errStaleToken replaces etcd's own errors, after which the client would try again with the same token.
var errStaleToken = errors.New("it no longer takes this node's token")

func isStaleToken(err error) bool {
	known := rpctypes.Error(err)
	return errors.Is(err, errStaleToken) || errors.Is(known, rpctypes.ErrInvalidAuthToken) ||
		errors.Is(known, rpctypes.ErrAuthOldRevision) || errors.Is(known, rpctypes.ErrUserEmpty)
}

// asUser makes a request with the user's token, if there is a user. It logs in again if the token is stale.
func (r *registry) asUser(ctx context.Context, client *clientv3.Client, request func(context.Context, *clientv3.Client) error) error {
	if r.User == "" {
		return request(ctx, client)
	}
	for stale := (*string)(nil); ; {
		token, err := r.token(ctx, client, stale)
		if err != nil {
			return err
		}
		signed := ctx
		if *token != "" {
			signed = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token)
		}
		err = request(signed, client)
		if stale != nil || !isStaleToken(err) {
			return err
		}
		stale = token
	}
}

// token logs in, unless there is a token other than the stale one.
func (r *registry) token(ctx context.Context, client *clientv3.Client, stale *string) (*string, error) {
	r.login.mu.Lock()
	defer r.login.mu.Unlock()
	if r.login.current != nil && r.login.current != stale {
		return r.login.current, nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	granted, err := client.Authenticate(ctx, r.User, r.Password)
	switch {
	case errors.Is(err, rpctypes.ErrAuthNotEnabled):
		r.login.current = new("")
	case err != nil:
		return nil, err
	default:
		r.login.current = &granted.Token
	}
	return r.login.current, nil
}
