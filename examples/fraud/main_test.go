package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// TestMain lets the test binary be the program, so that it can be killed.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "--dir") {
		main()
		return
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func embedded(t *testing.T, dir string) *broker {
	b := must(connect(t.Context(), "", dir))
	t.Cleanup(b.close)
	return b
}

// stored returns what a subject's stream holds, which must have no gaps.
func stored[T any](t *testing.T, b *broker, subject string) []T {
	stream := must(b.stream(t.Context(), subject))
	state := stream.CachedInfo().State
	values := make([]T, state.Msgs)
	for i := range values {
		if err := json.Unmarshal(must(stream.GetMsg(t.Context(), state.FirstSeq+uint64(i))).Data, &values[i]); err != nil {
			t.Fatal(err)
		}
	}
	return values
}

func TestKilledMidRunScoresEachPaymentOnce(t *testing.T) {
	const published = 6000
	dir := t.TempDir()
	program := func() *exec.Cmd {
		return exec.CommandContext(t.Context(), must(os.Executable()), "--dir", dir, "--demo", fmt.Sprint(published), "--verbose")
	}

	// There are more verdicts than its output's pipe holds, so it cannot finish unread.
	for range 2 {
		doomed := program()
		lines := bufio.NewScanner(must(doomed.StdoutPipe()))
		if err := doomed.Start(); err != nil {
			t.Fatal(err)
		}
		for range 100 {
			if !lines.Scan() {
				t.Fatalf("it ended early: %v", doomed.Wait())
			}
		}
		if err := doomed.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		_ = doomed.Wait()
	}
	if out, err := program().CombinedOutput(); err != nil || !strings.Contains(string(out), "score ") {
		t.Fatalf("the last run should have had work left; it gave %v:\n%s", err, out)
	}

	b := embedded(t, dir)
	scored := map[string]int{}
	for _, v := range stored[Verdict](t, b, verdicts) {
		for _, id := range v.Payments {
			scored[id]++
		}
	}
	for i := range published {
		if scored[demoPaymentID(i)] != 1 {
			t.Fatalf("%s was scored %d times", demoPaymentID(i), scored[demoPaymentID(i)])
		}
	}
}

func TestVerdictsAndDeadLettersOnAnotherServer(t *testing.T) {
	b := embedded(t, t.TempDir())
	noon := time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
	at := func(id, account, country string, after time.Duration) Event {
		return Event{id, account, noon.Add(after), country, 100}
	}
	for subject, values := range map[string][]any{
		logins: {at("l1", "a", "NL", 0), at("l2", "b", "NL", 0)},
		payments: {
			at("p2", "a", "NL", 3*time.Second), at("p1", "a", "NL", time.Second), at("p3", "b", "AQ", time.Minute),
			"nonsense", at("future", "a", "NL", 200*365*24*time.Hour), at("late", "a", "NL", 0),
		},
	} {
		for _, value := range values {
			if err := b.publish(t.Context(), subject, value); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := run(t.Context(), io.Discard, options{url: b.url, state: t.TempDir(), demo: 10}); err != nil {
		t.Fatal(err)
	}

	var got []string
	for _, v := range stored[Verdict](t, b, verdicts) {
		got = append(got, fmt.Sprint(v.Payments, v.Score))
	}
	for _, letter := range stored[json.RawMessage](t, b, deadLetters) {
		got = append(got, string(letter[:10]))
	}
	slices.Sort(got)
	if want := []string{`"nonsense"`, "[p1 p2] 5", "[p3] 60", `{"id":"fut`, `{"id":"lat`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// TestStreamsWithOtherSettingsAndALetterAsLargeAsCanBe has a work queue, as earlier versions made.
func TestStreamsWithOtherSettingsAndALetterAsLargeAsCanBe(t *testing.T) {
	b := embedded(t, t.TempDir())
	if err := b.js.DeleteStream(t.Context(), "FRAUD_PAYMENTS"); err != nil {
		t.Fatal(err)
	}
	must(b.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "own", Subjects: []string{payments}, Retention: jetstream.WorkQueuePolicy, MaxAge: time.Hour}))
	large := bytes.Repeat([]byte("x"), int(b.conn.MaxPayload()))
	must(b.js.Publish(t.Context(), payments, large))
	must(b.js.Publish(t.Context(), payments, must(json.Marshal(Event{"p", "a", time.Now().Add(-time.Hour), "NL", 1}))))
	state := t.TempDir()
	for range 2 {
		if err := run(t.Context(), io.Discard, options{url: b.url, state: state}); err != nil {
			t.Fatal(err)
		}
	}
	letters := must(b.stream(t.Context(), deadLetters))
	whole := slices.Concat(must(letters.GetMsg(t.Context(), 1)).Data, must(letters.GetMsg(t.Context(), 2)).Data)
	if got := stored[Verdict](t, b, verdicts); len(got) != 1 || !bytes.Equal(whole, large) || letters.CachedInfo().State.Msgs != 2 {
		t.Errorf("the verdicts are %v, and the letter has %d bytes", got, len(whole))
	}
}

func TestASessionSpansRunsThatKeepItOpen(t *testing.T) {
	b, state := embedded(t, t.TempDir()), t.TempDir()
	began := time.Now().Add(-time.Hour)
	for i, keepOpen := range []bool{true, true, false} {
		if err := b.publish(t.Context(), payments, Event{demoPaymentID(i), "a", began.Add(time.Duration(i) * time.Minute), "NL", 1}); err != nil {
			t.Fatal(err)
		}
		if err := run(t.Context(), io.Discard, options{url: b.url, state: state, keepOpen: keepOpen}); err != nil {
			t.Fatal(err)
		}
	}
	if got := stored[Verdict](t, b, verdicts); len(got) != 1 || len(got[0].Payments) != 3 {
		t.Errorf("the verdicts are %v", got)
	}
}

// interrupter cancels a context when it is first written to.
type interrupter context.CancelFunc

func (cancel interrupter) Write(p []byte) (int, error) { cancel(); return len(p), nil }

func TestFollowingEndsCleanlyWhenInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := run(ctx, interrupter(cancel), options{demo: 400, follow: true, verbose: true}); err != nil {
		t.Fatal(err)
	}
}
