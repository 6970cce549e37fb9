package remote_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actord/actord/runtime/connect/internal/remote"
	"github.com/actord/actord/runtime/flow"
)

func TestPatienceLastsAsLongAsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, patience := remote.Wait(t.Context(), time.Minute)
		defer patience.Stop()
		for range 100 {
			time.Sleep(59 * time.Second)
			patience.Progress()
		}
		last := time.Now()
		<-ctx.Done()
		err := remote.Explain(ctx, ctx.Err())
		if waited := time.Since(last); waited < time.Minute || waited > 2*time.Minute || !strings.Contains(err.Error(), "not answered for 1m0s") {
			t.Errorf("it ended %v after the last progress, with: %v", waited, err)
		}
	})
}

func TestNamesOfStagesDiffer(t *testing.T) {
	if a, b := remote.Name(flow.Site{Flow: "a.b", Stage: "c"}), remote.Name(flow.Site{Flow: "a", Stage: "b.c"}); a == b {
		t.Errorf("both are %q", a)
	}
}

func TestPartsMakeUpTheValue(t *testing.T) {
	for value, want := range map[string][]string{"": {""}, "abc": {""}, "abcdefg": {"1/3", "2/3", "3/3"}} {
		var headers []string
		var joined []byte
		for header, part := range remote.Parts([]byte(value), 3) {
			headers = append(headers, header)
			joined = append(joined, part...)
		}
		if !slices.Equal(headers, want) || !bytes.Equal(joined, []byte(value)) {
			t.Errorf("%q has the parts %q, which make %q", value, headers, joined)
		}
	}
}
