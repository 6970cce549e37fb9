package etcd

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/actord/actord/internal/cluster/election"
)

// Watch ends when its connection does. The client's own watch would resume at the revision that it had reached,
// and so would hear nothing of an etcd that has been restored to an earlier one.
func (r *registry) Watch(ctx context.Context, prefix string, see func(map[string]election.Entry)) error {
	return r.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		// The stream is opened first, so that it breaks if etcd is replaced at any time after the listing.
		stream, err := pb.NewWatchClient(client.ActiveConnection()).Watch(ctx)
		if err != nil {
			return err
		}
		entries, revision, err := r.list(ctx, client, prefix)
		if err != nil {
			return err
		}
		see(entries)
		request := &pb.WatchCreateRequest{Key: []byte(r.Prefix + prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(r.Prefix + prefix)), StartRevision: revision + 1}
		_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: request}}) // Recv has the cause of any failure
		for {
			changes, err := stream.Recv()
			switch {
			case err != nil:
				return err
			case changes.GetCompactRevision() != 0:
				return errors.New("it has compacted changes that were yet to be seen")
			case changes.GetCanceled():
				return fmt.Errorf("it has cancelled the watch: %s", changes.GetCancelReason())
			}
			for _, change := range changes.GetEvents() {
				if key := string(change.Kv.Key[len(r.Prefix):]); change.Type == clientv3.EventTypeDelete {
					delete(entries, key)
				} else {
					entries[key] = entryOf(change.Kv)
				}
			}
			see(entries)
		}
	})
}

func (r *registry) list(ctx context.Context, client *clientv3.Client, prefix string) (_ map[string]election.Entry, revision int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	found, err := client.Get(ctx, r.Prefix+prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, 0, err
	}
	entries := map[string]election.Entry{}
	for _, kv := range found.Kvs {
		entries[string(kv.Key[len(r.Prefix):])] = entryOf(kv)
	}
	return entries, found.Header.Revision, nil
}
