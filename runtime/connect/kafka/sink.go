package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// sink is the flow.Committer of a Config. After any error it is fenced, and so gets a new client.
type sink struct {
	Config
	durable bool
	client  *kgo.Client
	fenced  bool
	marker  flow.Marker
	commits int64 // the offset that the marker has

	topics sync.Map // of topicRules, by name
	// By their places in the commit that is being tried: the records that were refused, and those that may have been to blame.
	refused  map[int]error
	suspects map[int]bool
}

// Committer is what [Sink] gives to [flow.CommitTo].
func (c Config) Committer(site flow.Site) flow.Committer[Record] {
	c.TransactionalID = cmp.Or(c.TransactionalID, remote.Name(site))
	return &sink{Config: c, durable: site.Durable, refused: map[int]error{}, suspects: map[int]bool{}}
}

func (s *sink) Prepare(ctx context.Context, r Record) (Record, error) {
	if r.Topic == "" && len(s.Topics) != 1 {
		return r, errors.New("a record has no Topic; set that, or give the kafka.Config one")
	} else if r.Topic == "" {
		r.Topic = s.Topics[0]
	}
	if trace := remote.TraceHeaders(ctx); trace != nil {
		r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h Header) bool { return h.Key == remote.TraceParent || h.Key == remote.TraceState })
		for _, key := range slices.Sorted(maps.Keys(trace)) {
			r.Headers = append(r.Headers, Header{key, []byte(trace[key])})
		}
	}
	return r, nil
}

func (s *sink) open() (err error) {
	// Later versions of this request name topics by their IDs.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	required := []kgo.Opt{kgo.MaxVersions(versions), kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(s.knownRules(topic).maxBytes) })}
	if s.durable {
		required = append(required, kgo.TransactionalID(s.TransactionalID))
	}
	s.client, err = s.connect([]kgo.Opt{kgo.MaxBufferedRecords(1 << 16)}, required...)
	return err
}

// attempt runs something that talks to the brokers, for as long as that makes progress.
func (s *sink) attempt(ctx context.Context, do func(context.Context, *remote.Patience) error) (err error) {
	ctx, patience := remote.Wait(ctx, s.timeout())
	defer patience.Stop()
	if s.client == nil {
		err = s.open()
	}
	if err == nil {
		defer context.AfterFunc(ctx, s.client.Close)() // nothing else ends the wait for a record that has been sent
		err = remote.Explain(ctx, do(ctx, patience))
	}
	if err != nil || ctx.Err() != nil {
		_ = s.Close()
	}
	if isLasting(err) {
		return remote.Refuse(err)
	}
	return err
}

func (s *sink) Marker(ctx context.Context) (flow.Marker, error) {
	if s.fenced {
		return s.marker, nil
	}
	err := s.attempt(ctx, func(ctx context.Context, _ *remote.Patience) error { return s.readMarker(ctx) })
	return s.marker, err
}

func (s *sink) Fence(ctx context.Context) error {
	_ = s.Close()
	s.topics.Clear()
	return s.attempt(ctx, func(ctx context.Context, _ *remote.Patience) error {
		if !s.durable {
			return s.client.Ping(ctx)
		}
		// Taking the ID aborts any transaction that is open, and waits for one that is ending.
		if _, _, err := s.client.ProducerID(ctx); err != nil {
			return err
		}
		err := s.readMarker(kadm.RequireStable(ctx))
		s.fenced = err == nil
		return err
	})
}

func (s *sink) Commit(ctx context.Context, c flow.Commit[Record]) error {
	return s.attempt(ctx, func(ctx context.Context, patience *remote.Patience) error {
		if s.durable && (!s.fenced || s.marker != c.After) {
			return errors.New("another writer has been there")
		}
		if s.durable {
			if err := s.client.BeginTransaction(); err != nil {
				return err
			}
		}
		topic, err := s.produce(ctx, patience, c.Values)
		if err == nil && s.durable {
			if err = s.addMarker(ctx, topic, c.Marker); err == nil {
				err = s.client.EndTransaction(ctx, kgo.TryCommit)
			}
		}
		if err == nil {
			s.marker, s.commits = c.Marker, s.commits+1
			clear(s.refused)
			clear(s.suspects)
		}
		return err
	})
}

func (s *sink) Close() error {
	if s.client != nil {
		s.client.Close()
	}
	s.client, s.fenced = nil, false
	return nil
}
