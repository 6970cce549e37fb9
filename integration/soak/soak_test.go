//go:build unix

package main

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/runtime"
)

func TestMain(m *testing.M) {
	obeyIfChild()
	os.Exit(m.Run())
}

func TestAShortSoakFindsNoBreach(t *testing.T) {
	var out strings.Builder
	status := run(t.Context(), []string{"--for=2500ms", "--every=1s", "--kill-every=1500ms"}, &out, &out)
	if status != 0 || !regexp.MustCompile(` a +[1-9]\d*\.\d MB +[1-9](?s:.*)messages: [1-9]\d* arrived(?s:.*)\nPASS\n$`).MatchString(out.String()) {
		t.Errorf("exit status %d:\n%s", status, &out)
	}
}

func TestADurableFlowOutlastsRealKills(t *testing.T) {
	var out strings.Builder
	if status := run(t.Context(), []string{"--durable=12"}, &out, &out); status != 0 || !strings.HasSuffix(out.String(), " expected\nPASS\n") {
		t.Errorf("exit status %d:\n%s", status, &out)
	}
}

func TestAChildExitsWhenItsInputCloses(t *testing.T) {
	c, err := startChild(role{Name: "orphan"})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(c.ask(orderIdle), c.orders.Close(), c.cmd.Wait()); err != nil {
		t.Error(err)
	}
}

func TestWrongCommandLines(t *testing.T) {
	for args, want := range map[string]string{"10m": "--for 10m", "--for=0s": "above zero", "--every=2m": "the limit is 1m"} {
		var out strings.Builder
		if status := run(t.Context(), []string{args}, &out, &out); status != 2 || !strings.Contains(out.String(), want) {
			t.Errorf("%s: exit status %d, %q; want 2, %q", args, status, &out, want)
		}
	}
}

func TestBreachesAreFound(t *testing.T) {
	first, report := message{N: 1}, runtime.FlowReport{Emitted: 1}
	stage := func(s runtime.StageReport) runtime.FlowReport {
		return runtime.FlowReport{Ended: true, Stages: []runtime.StageReport{s}}
	}
	for want, misbehave := range map[string]func(*journal){
		"has not arrived":      func(l *journal) { l.done(1, nil) },
		"called twice":         func(l *journal) { l.done(1, errPlanted); l.done(1, errPlanted) },
		"have not been called": func(l *journal) { l.close(report, true) },
		"arrived twice":        func(l *journal) { l.arrive(first, first); l.done(1, nil); l.close(report, true) },
		"lost 1 messages":      func(l *journal) { l.done(1, errPlanted); l.close(report, true) },
		"but reports 0":        func(l *journal) { l.done(1, errPlanted); l.close(runtime.FlowReport{}, false) },
		"was refused":          func(l *journal) { l.arrive(first); l.withdraw(1) },
		"stuck at message 1": func(l *journal) {
			for _, now := range []time.Time{{}, time.Time{}.Add(2 * patience)} {
				l.checkProgress(now, func() runtime.FlowReport { return report })
			}
		},
		"does not balance": func(l *journal) { l.audit.checkStages(stage(runtime.StageReport{In: 2, Done: 1})) },
		"1 messages wait":  func(l *journal) { l.audit.checkStages(stage(runtime.StageReport{In: 1, Waiting: 1})) },
	} {
		l := newJournal("f", &audit{})
		l.enter(time.Time{})
		misbehave(l)
		if _, got := l.audit.collect(); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("breaches %q, want one with %q", got, want)
		}
	}
}

func TestATrendTellsLeaksFromNoise(t *testing.T) {
	const heap = 20e6
	for name, c := range map[string]struct {
		at   func(second int64) level
		want string
	}{
		"spikes":     {at: func(s int64) level { return level{heap + s%20/15*s*1e6, 100 + s%20/15*s} }},
		"heap":       {at: func(s int64) level { return level{heap + s*10e3, 100} }, want: "live heap grew"},
		"goroutines": {at: func(s int64) level { return level{heap, 100 + s/10} }, want: "goroutines grew"},
	} {
		var tr trend
		var err error
		for s := int64(5); s <= 600 && err == nil; s += 5 {
			tr.add(time.Duration(s)*time.Second, c.at(s))
			err = tr.check("a")
		}
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
