// Package kafka reads and writes Apache Kafka: exactly once in a [flow.Durable] flow, and at least once in any other.
package kafka

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

// Config says where to read or write.
type Config struct {
	Brokers []string
	// Topics are those that a source reads. A sink that is given one writes there each Record
	// whose Topic is empty, or is still the one that it was read from.
	Topics []string
	// Options are given to each client, for TLS, SASL, compression and the like.
	Options []kgo.Opt
	// Timeout is how long the brokers may be silent before a commit is tried again, or a source fails to start. The default is 30 s.
	Timeout time.Duration

	// Group is where a source commits its offsets. The default is "actord.FLOW.STAGE". In a
	// flow that is not durable the source is a member of it, and goes on from those offsets.
	Group string
	// Start is where a source begins in a topic that it has not read. Partitions that are added later are read whole.
	Start Start
	// StopAtEnd has a source end with the records that there were when it started, which means
	// waiting for transactions that were open then. It is no member of its group.
	StopAtEnd bool
	// Reread has a source in a flow that is not durable begin at Start in every run, as no member of its group.
	// That suits the rows of a [flow.Lookup] and the settings of a [flow.Broadcast], which such a flow forgets when it ends.
	Reread bool
	// BornAtRecordTime counts a message's delay from its record's Time.
	BornAtRecordTime bool
	// AllowLoss has a source go on with the records that are left, and not fail, if
	// retention has deleted some that it had yet to read, or the brokers have lost some.
	AllowLoss bool

	// TransactionalID is that of a sink in a durable flow. The default is "actord.FLOW.STAGE".
	TransactionalID string
	// DeadLetters is the topic for records that Kafka refuses a sink. Without one, such a record stops the job.
	DeadLetters string
}

// Start is where to begin reading. The zero Start is the earliest record.
type Start struct {
	latest, group bool
	at            time.Time
}

// Latest starts after the records that there are.
func Latest() Start { return Start{latest: true} }

// At starts at the first record whose time is not before t.
func At(t time.Time) Start { return Start{at: t} }

// GroupOffsets starts at the offsets of the Config's Group, or where it has none at the earliest record.
func GroupOffsets() Start { return Start{group: true} }

// Record is one of a topic's. A sink ignores its Offset, and its Partition unless that is what the partitioner reads.
type Record struct {
	Topic      string
	Key, Value []byte
	Headers    []Header
	// Time, if it is zero, is that at which a sink sends it.
	Time      time.Time
	Partition int32
	Offset    int64
	// Origin is the topic that a source read it from. It tells a sink that a Topic which is
	// the same was not chosen by the flow, so that a copy does not feed its own input.
	Origin string
}

// Header is one of a record's. Its key need not be unique.
type Header struct {
	Key   string
	Value []byte
}

// Header returns the value of the last header with a key, or "".
func (r Record) Header(key string) string {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

// Source adds a source of the committed records of some topics. Each of their partitions is one of a [flow.Log].
// In a flow that is not durable it goes on from its group's offsets, and so [flow.Resumes], unless it is to Reread.
func Source(f *flow.Flow, name string, c Config, opts ...flow.Option) flow.Stream[Record] {
	implied := []flow.Option{flow.Divisible()}
	if !c.Reread || c.Start.group {
		implied = append(implied, flow.Resumes())
	}
	return flow.FromLog(f, name, c.Log, append(implied, opts...)...)
}

// Sink ends a stream in each record's Topic. In a durable flow the output of a checkpoint is
// one transaction, unless it is given [flow.AtOnce].
func Sink(in flow.Stream[Record], name string, c Config, opts ...flow.Option) {
	flow.CommitTo(in, name, c.Committer, opts...)
}

func (c Config) String() string { return "Kafka at " + strings.Join(c.Brokers, ",") }

func (c Config) timeout() time.Duration { return cmp.Or(c.Timeout, remote.DefaultTimeout) }

// connect lets the user's options override the defaults, but not those that the promises rest on.
func (c Config) connect(defaults []kgo.Opt, required ...kgo.Opt) (*kgo.Client, error) {
	if len(c.Brokers) == 0 || c.Timeout < 0 {
		return nil, remote.Refuse(errors.New("a kafka.Config takes Brokers, and no negative Timeout"))
	}
	client, err := kgo.NewClient(slices.Concat(defaults, []kgo.Opt{kgo.MetadataMinAge(time.Second)}, c.Options, required, []kgo.Opt{kgo.SeedBrokers(c.Brokers...)})...)
	return client, remote.Refuse(err)
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// isLasting reports whether an error is of the settings, and not of the moment.
func isLasting(err error) bool {
	return remote.IsBadCertificate(err) || isAny(err, flow.ErrRefused,
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState, kerr.UnsupportedVersion,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
		kerr.InvalidTransactionTimeout, kerr.InvalidGroupID, kerr.InvalidTopicException)
}
