package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

const (
	// maxBuffered is how many records a client holds before it makes their sender wait.
	maxBuffered = 1 << 16
	// recordRetries outlasts a change of leader. After that the client gives up, so that the status shows the cause.
	recordRetries = 10
)

const writing = "writing to Kafka"

// sink is the flow.Committer of a Config. After any error it drops its client, and must be fenced again.
type sink struct {
	Config
	durable      bool
	troubles     *troubles
	openedAt     time.Time
	refreshAfter time.Duration // the age at which a marker is written again

	stopRefreshing context.CancelFunc
	refreshing     sync.WaitGroup

	// turn holds a token while a caller or keepFresh is using what follows.
	turn chan struct{}

	conn   *connection
	fenced bool
	stored storedMarker // as it was when the sink was last fenced, or last committed
	// markerIsGone says that the coordinator knew of a commit, and the group had no marker.
	markerIsGone bool
	deadline     transactionTimeout
	refusedAt    time.Time // when a broker last refused a record
}

// connection is a client, and what has been learned through it.
type connection struct {
	*kgo.Client
	admin    *kadm.Client
	careful  bool             // it sends only when it is flushed; see sift
	patience *remote.Patience // of the present attempt

	topics      map[string]*topicState
	batchLimits sync.Map // of int32, by topic, for the client's goroutines
	// canInspect says that the brokers describe their transactions, as those of Kafka 3.0 and later do.
	canInspect bool
	// checked is the topics that are known to hold no earlier transaction of the sink's open.
	checked map[string]bool
}

// Committer is what [Sink] gives to [flow.CommitTo].
func (c Config) Committer(site flow.Site) flow.Committer[Record] {
	c.TransactionalID = cmp.Or(c.TransactionalID, remote.Name(site))
	return &sink{Config: c, durable: site.Durable, troubles: newTroubles(site), openedAt: time.Now(), refreshAfter: refreshAfter, turn: make(chan struct{}, 1)}
}

func (s *sink) String() string {
	if len(s.Topics) == 0 {
		return s.Config.String()
	}
	return fmt.Sprintf("topic %s of %v", strings.Join(s.Topics, ","), s.Config)
}

func (s *sink) Prepare(ctx context.Context, r Record) (Record, error) {
	isChosen := r.Topic != "" && r.Topic != r.Origin
	switch {
	case isChosen || slices.Contains(s.Topics, r.Topic):
	case len(s.Topics) == 1:
		r.Topic = s.Topics[0]
	case r.Topic == "":
		return r, errors.New("a record has no Topic; set that, or give the kafka.Config one")
	default:
		return r, fmt.Errorf("a record would go back to topic %q, which it was read from; set its Topic, or give the kafka.Config the Topics to write to", r.Topic)
	}
	r.Origin = "" // a checkpoint need not hold it
	if trace := remote.TraceHeaders(ctx); trace != nil {
		r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h Header) bool { return h.Key == remote.TraceParent || h.Key == remote.TraceState })
		for _, key := range slices.Sorted(maps.Keys(trace)) {
			r.Headers = append(r.Headers, Header{key, []byte(trace[key])})
		}
	}
	return r, nil
}

func (s *sink) open() error {
	conn := &connection{careful: s.needsCare(), topics: map[string]*topicState{}, checked: map[string]bool{}}
	// Later versions of this request name topics by their IDs.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	required := []kgo.Opt{kgo.MaxVersions(versions), kgo.ProducerBatchMaxBytesFn(conn.batchLimit), kgo.WithHooks(s.troubles)}
	if s.durable {
		required = append(required, kgo.TransactionalID(s.TransactionalID))
	}
	if s.deadline.raised > 0 {
		required = append(required, kgo.TransactionTimeout(s.deadline.raised))
	}
	if conn.careful {
		required = append(required, kgo.ManualFlushing(), kgo.MaxBufferedRecords(maxBuffered), kgo.MaxBufferedBytes(0))
	}
	client, err := s.connect([]kgo.Opt{kgo.MaxBufferedRecords(maxBuffered), kgo.RecordRetries(recordRetries)}, required...)
	if err != nil {
		return err
	}
	conn.Client, conn.admin = client, kadm.NewClient(client)
	s.conn = conn
	return nil
}

func (s *sink) disconnect() {
	if s.conn != nil {
		s.conn.Close()
	}
	s.conn, s.fenced = nil, false
}

// inTurn runs do when nothing else is using the sink.
func (s *sink) inTurn(ctx context.Context, do func() error) error {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-s.turn }()
	return do()
}

// attempt runs something that talks to the brokers through s.conn, for as long as that makes progress.
func (s *sink) attempt(ctx context.Context, do func(context.Context) error) error {
	if s.conn == nil {
		if err := s.open(); err != nil {
			return err
		}
	}
	ctx, patience := remote.Wait(ctx, s.timeout())
	defer patience.Stop()
	s.conn.patience = patience
	keepClient := context.AfterFunc(ctx, s.conn.Close) // nothing else ends the wait for a record that has been sent
	err := s.troubles.showIfSlow(writing, slowAfter, func() error { return do(ctx) })
	s.troubles.set(writing, nil)
	isClosed := !keepClient()
	if err != nil || isClosed {
		s.disconnect()
	}
	switch {
	case isLasting(err):
		return remote.Refuse(err)
	case err != nil && ctx.Err() != nil && isAny(err, context.Canceled, kgo.ErrClientClosed):
		return s.troubles.withCause(remote.Explain(ctx, err))
	}
	return err
}

func (s *sink) Marker(ctx context.Context) (marker flow.Marker, err error) {
	err = s.inTurn(ctx, func() error {
		marker = s.stored.Marker
		if s.fenced {
			return nil
		}
		marker, err = s.peekMarker(ctx)
		return err
	})
	return marker, err
}

// peekMarker disturbs no other writer.
func (s *sink) peekMarker(ctx context.Context) (flow.Marker, error) {
	var stored storedMarker
	err := s.attempt(ctx, func(ctx context.Context) (err error) {
		stored, err = s.readMarker(ctx)
		return err
	})
	return stored.Marker, err
}

func (s *sink) Fence(ctx context.Context) error {
	err := s.inTurn(ctx, func() error { return s.fence(ctx) })
	if err == nil && s.durable && s.stopRefreshing == nil {
		refreshing, stop := context.WithCancel(context.WithoutCancel(ctx))
		s.stopRefreshing = stop
		s.refreshing.Go(func() { s.keepFresh(refreshing) })
	}
	return err
}

// renew fences with a new client, unless another writer has committed since this one did.
func (s *sink) renew(ctx context.Context) error {
	if !s.durable {
		return s.fence(ctx)
	}
	marker, err := s.peekMarker(ctx)
	if err != nil {
		return err
	}
	if marker != s.stored.Marker {
		return errors.New("its marker has been changed or removed by another")
	}
	return s.fence(ctx)
}

func (s *sink) Commit(ctx context.Context, c flow.Commit[Record]) error {
	return s.inTurn(ctx, func() error {
		if s.conn != nil && s.conn.careful && !s.needsCare() {
			if err := s.renew(ctx); err != nil {
				return err
			}
		}
		return s.attempt(ctx, func(ctx context.Context) error {
			if s.durable && !s.fenced {
				return errors.New("it has lost its connection, and must take its transactional ID again")
			}
			if s.durable && s.stored.Marker != c.After {
				return errors.New("another writer has been there")
			}
			if s.markerIsGone && c.After == (flow.Marker{}) && c.At.Before(s.openedAt) {
				return s.refuseRepeat(ctx)
			}
			out, err := s.newTransfer(ctx, c.Values)
			switch {
			case err != nil:
				return err
			case s.durable:
				return s.transact(ctx, out, c.Marker)
			}
			return out.run(ctx)
		})
	})
}

func (s *sink) Close() error {
	if s.stopRefreshing != nil {
		s.stopRefreshing()
		s.refreshing.Wait()
		s.stopRefreshing = nil
	}
	s.disconnect()
	s.troubles.clear()
	return nil
}
