// Package capture writes what a node has measured as a scenario file.
package capture

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/actord/actord/internal/graph"
	"github.com/actord/actord/internal/stats"
	"github.com/actord/actord/policies"
)

// A Recording is what a node's flows did in some length of time.
type Recording struct {
	Length  time.Duration
	Policy  string
	Servers []stats.Server
	// RoundTrips are to the other nodes, from the one that recorded.
	RoundTrips map[string]time.Duration
	Flows      []Flow // each after any that it subscribes to
	// Missing says, in sentences, what could not be recorded.
	Missing []string
}

// A Flow is a job's figures at both ends of a recording.
type Flow struct {
	Graph         *graph.Graph
	Before, After stats.Job
	Tape          stats.Tape
}

type writer struct {
	Recording
	notes   []string
	flows   names
	servers names
	workers map[string]string // the settings of each server that is used
	blocked map[string]int    // the replicas that each node's blocking stages have
	emitted int64
}

// Scenario returns the text of the file. Its first comments say what it leaves out.
func (r Recording) Scenario() (string, error) {
	w := &writer{Recording: r, notes: r.Missing, flows: names{}, servers: names{}, workers: map[string]string{}, blocked: map[string]int{}}
	var flows, text strings.Builder
	for _, f := range r.Flows {
		flows.WriteString(w.flow(f))
	}
	if flows.Len() == 0 {
		return "", errors.New(strings.Join(append([]string{fmt.Sprintf("no flow that this node owns handled a message in %v", r.Length.Round(time.Millisecond))}, w.notes...), "; "))
	}
	for _, note := range w.notes {
		fmt.Fprintf(&text, "# Note: %s\n", note)
	}
	if _, err := policies.ByName(r.Policy); err == nil {
		fmt.Fprintf(&text, "policy: %s\n", r.Policy)
	}
	fmt.Fprintf(&text, "messages: %d\nservers:\n", max(w.emitted, 100_000))
	for _, name := range slices.Sorted(maps.Keys(w.workers)) {
		fmt.Fprintf(&text, "  %s: %s\n", name, w.workers[name])
	}
	return text.String() + "flows:\n" + flows.String(), nil
}

func (w *writer) note(f Flow, format string, args ...any) {
	w.notes = append(w.notes, fmt.Sprintf("flow %q ", f.Graph.Name)+fmt.Sprintf(format, args...))
}

// server returns the name of a row's. A function that waits is given a spare for as long, so it takes none of the CPU's workers.
func (w *writer) server(r *row) string {
	if r.Server == graph.CPU && 2*r.Blocked > r.Service {
		name := w.servers.of(stats.ServerKey(r.Node, "blocking calls"))
		w.blocked[name] += r.Replicas
		w.workers[name] = fmt.Sprintf("{workers: %d%s} # these take no core", min(max(w.blocked[name], 1), 4096), nodeText(r.Node))
		return name
	}
	name, server := w.servers.of(stats.ServerKey(r.Node, r.Server)), stats.Server{Workers: 1}
	if i := slices.IndexFunc(w.Servers, func(s stats.Server) bool { return s.Name == r.Server && s.Node == r.Node }); i >= 0 {
		server = w.Servers[i]
	}
	w.workers[name] = fmt.Sprintf("{workers: %d%s%s}", server.Workers, when(server.Rate > 0, ", rate: %.6g", server.Rate), nodeText(r.Node))
	return name
}

func nodeText(node string) string { return when(node != "", ", node: %s", names{}.of(node)) }

func when(applies bool, format string, args ...any) string {
	if !applies {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// names gives each name the quoted one that a scenario knows it by, which is short, printable and like no other.
type names map[string]string

func (n names) of(name string) string {
	const longest = 90
	if n[name] == "" {
		plain := strings.Map(func(r rune) rune {
			if !unicode.IsPrint(r) {
				return '?'
			}
			return r
		}, name)
		if plain = cmp.Or(strings.ToValidUTF8(plain[:min(len(plain), longest)], ""), "?"); plain != name {
			plain += fmt.Sprint(" #", len(n)+1)
		}
		var quoted strings.Builder
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(plain) // a string cannot fail
		n[name] = strings.TrimSpace(quoted.String())
	}
	return n[name]
}
