package runtime

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/actord/actord/internal/codec"
	"github.com/actord/actord/internal/engine"
	"github.com/actord/actord/internal/wake"
	"github.com/actord/actord/runtime/flow"
)

// Query returns a copy of one key's state in a stage that has [flow.Queryable], wherever in the cluster that
// key is. K and S are the types that the stage keeps:
//
//	total, found, err := runtime.Query[Total](ctx, node, "books", "totals", customer)
//
// It does not wait behind the stage's queue, and never sees half a call. In a durable flow it may see
// changes that are not yet in a checkpoint, which a crash would undo and make again.
//
// While a key is moving between nodes, it waits. If no job of the flow is running, the error wraps [flow.ErrClosed].
func Query[S any, K comparable](ctx context.Context, node *Node, flowName, stage string, key K) (state S, found bool, err error) {
	q := engine.Question{Flow: flowName, Stage: stage, KeyType: reflect.TypeFor[K]().String(), StateType: reflect.TypeFor[S]().String()}
	var a engine.Answer
	if q.Key, err = codec.Marshal(key); err == nil {
		q.Hash = codec.KeysOf[K]().Hash(key)
		a, err = node.ask(ctx, q)
	}
	if err == nil && a.Found {
		state, err = codec.Unmarshal[S](a.State)
	}
	if err != nil {
		return state, false, fmt.Errorf("querying stage %q of flow %q: %w", stage, flowName, err)
	}
	return state, a.Found, nil
}

func (n *Node) ask(ctx context.Context, q engine.Question) (engine.Answer, error) {
	const pause = 20 * time.Millisecond
	for ; ctx.Err() == nil; wake.Sleep(ctx, pause) {
		a := n.engine.Answer(ctx, q)
		if runsHere := a.Runs; !a.Settled && n.cluster != nil {
			a = n.cluster.Ask(ctx, q)
			a.Runs = a.Runs || runsHere
		}
		switch {
		case a.Err != "":
			return a, errors.New(a.Err)
		case a.Settled:
			return a, nil
		case !a.Runs:
			return a, fmt.Errorf("no job of it is running: %w", flow.ErrClosed)
		}
	}
	return engine.Answer{}, ctx.Err()
}
