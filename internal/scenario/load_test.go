package scenario

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/sim"
)

const ms = time.Millisecond

var sameCost = cmp.Comparer(func(a, b qos.Func) bool { return a.String() == b.String() })

func mustParse(t *testing.T, text string) sim.Model {
	t.Helper()
	model, err := Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return model.Model
}

const everyKey = `
for: 1m 30s
slice: 2ms
burst: {period: 60s, slot: 1s, horizon: 20s}
servers:
  db: {workers: 4, node: east}
  idle:
flows:
  - name: 007
    every: 10 ms
    arrivals: regular
    batch: 1_000
    phases: [{for: 2s, factor: 0}, {for: 1s, factor: 3}]
    bursts: [{at: 0, for: 5s, factor: 1e1}]
    share: 2.5
    unordered: true
    sheddable: True
    cost: {kind: deadline, at: 20ms, penalty: 7}
    stages:
      - {name: end, server: app, service: 1ms, after: [left, right]}
      - {name: left, server: db, service: 250us, distribution: erlang, selectivity: 0.5, link: 3ms, after: source}
      - {name: right, server: app, service: 2ms, after: []}
`

func TestEveryKey(t *testing.T) {
	model := sim.Model{
		For: 90 * time.Second, Slice: 2 * ms,
		Servers: []sim.Server{{Name: "db", Workers: 4}, {Name: "idle", Workers: 1}, {Name: "app", Workers: 1}},
		Flows: []sim.Flow{{
			Name: "007", Share: 2.5, Unordered: true, Sheddable: true, Cost: qos.Deadline(20*ms, 7),
			Arrivals: sim.Arrivals{
				Every: 10 * ms, Regular: true, Batch: 1000,
				Phases: []sim.Phase{{For: 2 * time.Second}, {For: time.Second, Factor: 3}},
				Bursts: []sim.Burst{{For: 5 * time.Second, Factor: 10}},
			},
			Stages: []sim.Stage{
				{Name: "left", Server: "db", Service: ms / 4, Distribution: sim.Erlang, Selectivity: 0.5, Link: 3 * ms, Takes: 1, After: []int{sim.Source}},
				{Name: "right", Server: "app", Service: 2 * ms, Selectivity: 1, Takes: 1, After: []int{sim.Source}},
				{Name: "end", Server: "app", Service: ms, Selectivity: 1, Takes: 1, After: []int{0, 1}},
			},
		}},
	}
	want := Scenario{model, burst.Config{Period: time.Minute, Slot: time.Second, Horizon: 20 * time.Second}, nil, map[string]string{"db": "east"}}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everyKey)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain": everyKey, "BOM": "\uFEFF" + everyKey, "UTF-16": utf16,
		"CRLF": strings.ReplaceAll(everyKey, "\n", "\r\n"), "markers": "%YAML 1.2\n---" + everyKey + "...\n",
	} {
		got, err := Parse(name, []byte(text))
		if diff := cmp.Diff(want, got, sameCost); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestJSONAliasesAndDefaultsAgree(t *testing.T) {
	json := "{\n\t\"messages\": 1e5,\n\t\"flows\": [\n" +
		`{"name":"flow-1","every":"2s","cost":{"kind":"linear","slope":1},"stages":[{"server":"a","service":"1s"}]},` + "\n\t\t" +
		`{"name":"flow-2","every":"3s","cost":{"kind":"linear","slope":1},"stages":[{"server":"a","service":"1s"}]}]}`
	yaml := "flows:\n- &base {every: 2s, cost: {kind: linear}, stages: [{server: a, service: 1s}]}\n- <<: *base\n  every: 3s\n"
	if diff := cmp.Diff(mustParse(t, json), mustParse(t, yaml), sameCost); diff != "" {
		t.Error(diff)
	}
}

func TestCosts(t *testing.T) {
	for cost, want := range map[string]float64{
		"linear, slope: 3, offset: 100, unit: 1ms":            700,
		"convex, scale: 2, power: 3, unit: 100ms":             16,
		"concave, base: 10, slope: 4, offset: 200, unit: 1ms": 3,
		"sigmoid, height: 8, midpoint: 200ms, width: 5ms":     4,
		"deadline, at: 199ms, penalty: 9":                     9,
		"deadline, at: 200ms":                                 0,
	} {
		model := mustParse(t, "flows: [{every: 1s, stages: [{server: a, service: 1ms}], cost: {kind: "+cost+"}}]")
		if got := model.Flows[0].Cost.Cost(200 * ms); math.Abs(got-want) > 1e-9 {
			t.Errorf("%s costs %v at 200ms, want %v", cost, got, want)
		}
	}
}

const small = `flows:
  - name: a
    every: 1s
    cost: {kind: linear}
    stages:
      - {name: x, server: s, service: 1ms}
      - {name: y, server: s, service: 2ms}
`

func TestErrorsGiveTheLine(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(small, from, to, 1) }
	var wide strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&wide, "k%d: 1\n", i)
	}
	tests := []struct {
		text string
		line int
		says string
	}{
		{"", 1, "the file is empty"},
		{"flows: [{subscribes: b, cost: {kind: linear}, stages: [{server: a, service: 1ms}]}]", 1, `no earlier flow is named "b"`},
		{"flows:\n - {subscribes: b, every: 1s}", 2, "no arrivals of its own"},
		{"flows: [{every: 1s, cost: {kind: slo, fraction: 99, within: 1s}, stages: [{server: a, service: 1ms}]}]", 1, "such as 0.99"},
		{"flows:\n - every: 1s\n   classes: [{name: a},\n     {name: a}]\n   cost: {kind: linear}\n   stages: [{server: a, service: 1ms}]", 4, "used twice"},
		{"flows: [{every: 1s, cost: {kind: linear}, stages: [{server: a, service: 1ms, fails: 5}]}]", 1, "must be a chance"},
		{"# nothing\n", 1, "the file is empty"},
		{"[1, 2]", 1, "expected a mapping"},
		{"messages: 5", 1, `the key "flows" is missing`},
		{"flows: []", 1, "at least one flow"},
		{edit("every", "evry"), 3, `unknown key "evry"; expected name, every,`},
		{edit("1s", "-1s"), 3, "flows[0].every: a time cannot be negative"},
		{edit("1s", "100"), 3, `expected a time with its unit`},
		{edit("1s", "1 5s"), 3, `expected a time with its unit`},
		{edit("2ms", "0s"), 7, "flows[0].stages[1].service: expected a time of 1ns or more"},
		{edit("linear", "cubic"), 4, "expected linear, convex"},
		{edit("linear", "linear, at: 1s"), 4, `unknown key "at"`},
		{edit("linear", "linear, slope: .nan"), 4, "expected a number"},
		{edit("linear", "convex, power: 90"), 4, "overflows"},
		{edit("name: x", "name: x, after: y"), 6, `cycle: "x" after "y" after "x"`},
		{edit("name: y", "name: y, after: z"), 7, `no stage named "z"`},
		{edit("name: y", "name: x"), 7, `"x" is used twice`},
		{edit("name: y", "name: y, selectivity: 1e7"), 5, "one message becomes more than"},
		{edit("name: a", `name: "\e[2J"`), 2, `"\x1b[2J" has a control character`},
		{edit("every: 1s", "every: 1s\n    every: 2s"), 4, "every"},
		{edit("every: 1s", "every: 1s\n    phases: [{for: 1s, factor: 0}]"), 4, "some factor must be above zero"},
		{edit("cost: {kind: linear}", "cost: *missing"), 4, "has no anchor"},
		{edit("{kind: linear}", "{kind: linear"), 5, "not valid YAML"},
		{small + "messages: 1.5\n", 8, "whole number"},
		{small + "messages: 1e14\n", 8, "simulated years"},
		{small + "messages: 5\nfor: 1s\n", 9, "not both"},
		{small + "servers:\n  s: {workers: 99999}\n", 9, "must be from 1 to 4096"},
		{small + "---\n" + small, 9, "second YAML document"},
		{small + "# caf\xe9\n", 8, "UTF-8"},
		{"a: &a [1, 1]\nb: &b [*a, *a]\nc: &c [*b, *b]\n", 3, "nested aliases"},
		{"a: &a [" + strings.Repeat("1,", 999) + "1]\nb: [" + strings.Repeat("*a,", 300) + "1]", 2, "limit of 200,000 keys and values"},
		{"flows:\n  " + strings.Repeat("[", 1000), 2, "nested more than 16 deep"},
		{"flows:\n" + strings.Repeat("- ", 1000), 2, "nested more than 16 deep"},
		{strings.Repeat("-\n", 2000), 1001, "left empty"},
		{strings.Repeat("- a:\n", 2000), 1001, "left empty"},
		{"{" + strings.Repeat("a,", 2000), 1, "left empty"},
		{small + strings.Repeat("k", 200) + ": 1", 8, "longer than the 128 bytes"},
		{small + "slice: 1ns", 8, "a ten-thousandth"},
		{edit("1s", "!!str 1s"), 3, "YAML tag"},
		{edit("every: ", "every:\u00a0"), 3, `in "every:\u00a01s"`},
		{wide.String(), 4097, "more than 4096 keys"},
		{small + strings.Repeat("#", maxBytes), 8, "limit of 1 MiB"},
	}
	for _, test := range tests {
		_, err := Parse("f.yaml", []byte(test.text))
		if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("f.yaml:%d: ", test.line)) || !strings.Contains(err.Error(), test.says) {
			t.Errorf("got %v\nwant line %d and %q", err, test.line, test.says)
		}
	}
}

func TestTheMostFlowsFit(t *testing.T) {
	text := "flows:\n" + strings.Repeat("- every: 1s\n  cost:\n    kind: linear\n  stages:\n  - server: a\n    service: 1ms\n", 4096)
	if got := len(mustParse(t, text).Flows); got != 4096 {
		t.Errorf("got %d flows", got)
	}
}

func TestLoad(t *testing.T) {
	for _, name := range Builtins() {
		model, err := Load(name)
		if err != nil {
			t.Fatal(err)
		}
		loads, err := model.Loads()
		if err != nil {
			t.Fatal(err)
		}
		for server, load := range loads {
			if load < 0.5 || load > 0.95 && !model.Flows[0].DropExpired {
				t.Errorf("%s: server %s has load %.2f", name, server, load)
			}
		}
	}

	t.Chdir(t.TempDir())
	if err := os.WriteFile("tiers", []byte(small), 0o600); err != nil {
		t.Fatal(err)
	}
	if model, err := Load("tiers"); err != nil || model.Flows[0].Name != "a" {
		t.Errorf("a file should win over a built-in scenario; got %v, %v", model, err)
	}
	if _, err := Load(filepath.Join("no", "such.yaml")); err == nil || !strings.Contains(err.Error(), "alerts") {
		t.Errorf("got %v, want the names of the built-in scenarios", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(everyKey))
	f.Add([]byte(small))
	f.Add([]byte(`{"flows":[{"every":"1s","cost":{"kind":"convex","power":2},"stages":[{"server":"a","service":"1s"}]}]}`))
	f.Add([]byte("flows:\n- &a {every: 1s}\n- <<: [*a]\n  ? name\n  : |\n    text\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		model, err := Parse("f", text)
		if err != nil {
			if located, ok := errors.AsType[*Error](err); !ok || located.Line < 1 || strings.ContainsAny(err.Error(), "\x1b\n\r") {
				t.Fatalf("want one printable line that gives the place; got %q", err)
			}
			return
		}
		again, err := model.Resolve()
		if err != nil || !cmp.Equal(model.Model, again, sameCost) {
			t.Fatalf("the model was not resolved: %v", err)
		}
	})
}
