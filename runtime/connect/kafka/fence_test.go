package kafka_test

import (
	"fmt"
	"io"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// lossyCoordinator decides the next transaction, and tells no partition. The fake's own transaction stays open, and stands
// for what is left in the partitions. Until that is ended, this answers for the coordinator.
type lossyCoordinator struct {
	commit bool

	mu      sync.Mutex
	lost    *kmsg.EndTxnRequest
	isOver  bool
	state   string
	timeout int32
	hangsOn kmsg.Key // after the loss it hangs up on these requests; -1 for none
	hungUp  bool
}

func (c *lossyCoordinator) control(request kmsg.Request) (kmsg.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	end, isEnd := request.(*kmsg.EndTxnRequest)
	switch {
	case c.lost == nil && isEnd && c.commit:
		c.lost, c.state = end, "CompleteCommit"
		return &kmsg.EndTxnResponse{ProducerID: end.ProducerID, ProducerEpoch: end.ProducerEpoch}, nil
	case c.lost == nil && isEnd:
		c.lost, c.state = end, "CompleteAbort"
		return &kmsg.EndTxnResponse{ErrorCode: kerr.ProducerFenced.Code}, nil
	case c.lost == nil || c.isOver:
		return nil, nil
	case request.Key() == c.hangsOn.Int16():
		c.hungUp = true
		return nil, io.EOF
	}
	switch request := request.(type) {
	case *kmsg.DescribeTransactionsRequest:
		return &kmsg.DescribeTransactionsResponse{TransactionStates: []kmsg.DescribeTransactionsResponseTransactionState{{
			TransactionalID: c.lost.TransactionalID, State: c.state, TimeoutMillis: c.timeout, ProducerID: c.lost.ProducerID, ProducerEpoch: c.lost.ProducerEpoch,
		}}}, nil
	case *kmsg.InitProducerIDRequest:
		if c.state == "Ongoing" { // which the fake aborts, as a coordinator would
			c.isOver = true
			return nil, nil
		}
		c.state, c.timeout = "Empty", request.TransactionTimeoutMillis
		return &kmsg.InitProducerIDResponse{ProducerID: c.lost.ProducerID, ProducerEpoch: c.lost.ProducerEpoch}, nil
	case *kmsg.AddOffsetsToTxnRequest:
		c.state = "Ongoing"
	case *kmsg.EndTxnRequest:
		c.isOver = true
	}
	return nil, nil
}

func (c *lossyCoordinator) with(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// loseNextEnd sends "b" through a job whose sink has committed nothing yet, or "a". Unless killAt is -1,
// it stops the job at that request of the repair. It returns the job if that is still running.
func (b *broker) loseNextEnd(c *lossyCoordinator, isFirst bool, killAt kmsg.Key) job {
	fences := b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, TxnID: "actord.job.out", Observe: true, Count: -1})
	j := b.startRouting()
	j.until("it has its ID", func() bool { return fences.Hits() > 0 })
	if !isFirst {
		b.pass(j, "out:a")
	}
	c.hangsOn = killAt
	b.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		response, err := c.control(request)
		if response != nil {
			response.SetVersion(request.GetVersion())
		}
		return response, err, response != nil || err != nil
	})
	b.put(0, "out:b")
	if killAt < 0 {
		return j
	}
	j.until("it has come so far", func() (hungUp bool) {
		c.with(func() { hungUp = c.hungUp })
		return hungUp
	})
	j.Cancel()
	_ = j.wait()
	c.with(func() { c.hangsOn = -1 })
	return job{}
}

// startRouting starts a job whose sink learns its topics only from its records.
func (b *broker) startRouting() job {
	return b.start(b.copying(durableFlow(), b.config().Committer, false))
}

func TestLostEndOfATransactionIsSentAgain(t *testing.T) {
	for _, test := range []struct {
		isFirst bool
		killAt  kmsg.Key
	}{
		{false, -1}, {true, -1}, {true, kmsg.AddOffsetsToTxn},
		{false, kmsg.DescribeTransactions}, {false, kmsg.AddOffsetsToTxn}, {false, kmsg.EndTxn},
	} {
		for _, commit := range []bool{true, false} {
			t.Run(fmt.Sprintf("commit %v, first %v, killed at %s", commit, test.isFirst, test.killAt.Name()), func(t *testing.T) {
				b := newBroker(t, 1)
				j := b.loseNextEnd(&lossyCoordinator{commit: commit}, test.isFirst, test.killAt)
				if j.Job == nil {
					j = b.startRouting()
				}
				want := []string{"a", "b", "c"}
				if test.isFirst {
					want = want[1:]
				}
				j.until("it is in the topic", func() bool { return len(b.values("out")) >= len(want)-1 })
				b.put(0, "out:c")
				j.until("the next is too", func() bool { return len(b.values("out")) >= len(want) })
				j.drain()
				mustBe(t, b.values("out"), want...)
				before := len(want) - 2 // transactions, each of a record and an end
				if offset := b.records("out")[before].Offset; commit != (offset == 2*int64(before)) {
					t.Errorf("the record is at offset %d, so the decision was not the coordinator's", offset)
				}
			})
		}
	}
}

// The job is killed between its very first commit and its next checkpoint, so only the coordinator knows of that commit.
func TestFirstCommitWhoseMarkerIsGone(t *testing.T) {
	b := newBroker(t, 1)
	// The fake says only whether a transaction is open. These run one at a time, on its goroutine.
	last := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: "actord.job.out", State: "Empty"}
	answer(b, kmsg.InitProducerID, func(request *kmsg.InitProducerIDRequest) kmsg.Response {
		if request.TransactionalID != nil && *request.TransactionalID == last.TransactionalID {
			last.State, last.TimeoutMillis = "Empty", request.TransactionTimeoutMillis
		}
		return nil
	})
	answer(b, kmsg.AddOffsetsToTxn, func(request *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
		if last.State == "Empty" && request.ProducerID == 0 { // a repair, under the identity that is described here
			return new(kmsg.AddOffsetsToTxnResponse)
		}
		return nil
	})
	answer(b, kmsg.EndTxn, func(request *kmsg.EndTxnRequest) kmsg.Response {
		last.State = "CompleteCommit"
		if request.ProducerID == 0 {
			return new(kmsg.EndTxnResponse)
		}
		return nil
	})
	answer(b, kmsg.DescribeTransactions, func(request *kmsg.DescribeTransactionsRequest) kmsg.Response {
		if request.TransactionalIDs[0] != last.TransactionalID {
			return nil
		}
		return &kmsg.DescribeTransactionsResponse{TransactionStates: []kmsg.DescribeTransactionsResponseTransactionState{last}}
	})
	unanswered := b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeProducers}, Err: kerr.UnknownServerError, Count: -1, When: func(kmsg.Request) bool {
		return last.State == "CompleteCommit"
	}})

	b.put(0, "a")
	j := b.start(b.copying(durableFlow(), b.config("out").Committer, false))
	j.until("it has committed, and cannot learn that", func() bool { return unanswered.Hits() > 0 })
	j.Cancel()
	_ = j.wait()
	unanswered.Remove()
	check(t, must(b.admin.DeleteGroup(t.Context(), markerGroup)).Err)
	for range 2 {
		mustSay(t, b.copyAll(b.config("out")), "its marker is gone", "another TransactionalID")
	}
	mustBe(t, b.values("out"), "a")
	c := b.config("out")
	c.TransactionalID = "another"
	check(t, b.copyAll(c))
	mustBe(t, b.values("out"), "a", "a")
}

func TestRepairThatTimedOutFailsTheJob(t *testing.T) {
	b := newBroker(t, 1)
	c := &lossyCoordinator{commit: true}
	b.loseNextEnd(c, false, kmsg.EndTxn)
	c.with(func() { c.state = "CompleteAbort" })
	mustSay(t, b.startRouting().wait(), "only some of their partitions", "TransactionalID")
}
