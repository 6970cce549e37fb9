package daemon

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func writeConfig(t *testing.T, text string) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("c.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	writeConfig(t, "workers: 1\ndrain_timeout: 1s\nnode: 007\njoin: [a:1, b:2]\ninsecure: yes\ntopic: filed\nbatch-size: 1\nlisten:\n")
	t.Setenv("ACTORD_CONFIG", "c.yaml")
	t.Setenv("ACTORD_WORKERS", "2")
	t.Setenv("ACTORD_DRAIN_TIMEOUT", "2s")
	t.Setenv("ACTORD_BATCH_SIZE", "2")
	t.Setenv("ACTORD_NODE", "")
	own := new(flag.FlagSet)
	topic, batch := own.String("topic", "", ""), own.Int("batch-size", 0, "")
	var file string
	c := &command{userFlags: []*flag.FlagSet{own}, argument: argument{value: &file}}

	s, err := c.readSettings([]string{"in.csv", "--workers=3"})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(file, s.workers, s.drainTimeout, s.cluster.Node, s.cluster.Join, s.cluster.Insecure, s.owner, *topic, *batch, s.admin)
	if want := "in.csv 3 2s 007 [a:1 b:2] true false filed 2 127.0.0.1:7780\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	s, err = c.readSettings([]string{"-join", "c:3,d:4", "--join", "e:5", "--owner", "--admin", ":80"})
	if err != nil || !slices.Equal(s.cluster.Join, []string{"c:3", "d:4", "e:5"}) || !s.owner || s.admin != "127.0.0.1:80" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestConfigFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "node: no\njoin:\n  - a:1\n  - b:2\nfail-after: 3s\n"
	for name, text := range map[string]string{
		"plain":     plain,
		"Windows":   "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":    "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"commented": "%YAML 1.2\n---\n# ours\n" + strings.ReplaceAll(plain, "\n", " # why\n\n") + "...\n",
		"JSON":      `{"node": "no", "join": ["a:1", "b:2"], "fail_after": "3s"}`,
		"anchors":   "advertise: &a a:1\nnode: !!str no\njoin: [*a, 'b:2']\nfail-after: >\n  3s\n",
	} {
		writeConfig(t, text)
		s, err := new(command).readSettings([]string{"--config", "c.yaml"})
		if err != nil || s.cluster.Node != "no" || !slices.Equal(s.cluster.Join, []string{"a:1", "b:2"}) || s.cluster.FailAfter != 3*time.Second {
			t.Errorf("%s: %+v, %v", name, s, err)
		}
	}
	for _, text := range []string{"", "# nothing yet\n", "---\n", "{}"} {
		writeConfig(t, text)
		if _, err := new(command).readSettings([]string{"--config", "c.yaml"}); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestWrongUsageNamesItsCause(t *testing.T) {
	own := new(flag.FlagSet)
	own.Int("size", 0, "")
	for _, c := range []struct{ args, config, says string }{
		{"--wrokers 2", "", "unknown flag --wrokers; did you mean --workers?"},
		{"--workers", "", "--workers needs a value"},
		{"--node --insecure", "", "--node needs a value"},
		{"--workers 0", "", `--workers: cannot use "0": want a whole number from 1 to 4096`},
		{"--size big", "", `--size: cannot use "big": want a value of type int`},
		{"--policy best", "", "lookahead"},
		{"--admin example", "", "want HOST:PORT"},
		{"--min-nodes 3", "", "add --listen"},
		{"--etcd-user me", "", "need --etcd"},
		{"--etcd localhost", "", `"localhost" is no address of etcd`},
		{"--etcd http://me:secret@127.0.0.1:1", "", "has a user in it"},
		{"--etcd 127.0.0.1:1 --etcd-user me", "", "both a user and a password"},
		{"--etcd 127.0.0.1:1 --etcd-ca none.pem", "", "none.pem"},
		{"--etcd 127.0.0.1:1 --etcd-cert own.pem", "", "go together"},
		{"--checkpoints gs://state", "", "no URL of a bucket"},
		{"--checkpoints s3://key:secret@state", "", "AWS_ACCESS_KEY_ID"},
		{"--checkpoints s3://state?host=x", "", `the parameter "host"`},
		{"--checkpoints s3://state?endpoint=127.0.0.1:1", "", "no URL of a server"},
		{"stats", "", `unexpected argument "stats"`},
		{"status --admin off", "", "no admin port"},
		{"--config none.yaml", "", "none.yaml"},
		{"", "\ndrain-timeout: 10", `c.yaml:2: drain-timeout: cannot use "10": want a time with its unit`},
		{"", "polcy: fifo", `c.yaml:1: unknown key "polcy"; did you mean policy?`},
		{"", "log-level: info\nlog_level: warn", "c.yaml:2: log-level is set twice"},
		{"", "node: a\nnode: b", "c.yaml:2: not valid YAML"},
		{"", "policy: [fifo, edf]", "takes one value"},
		{"", "burst:\n  slot: 1s", "do not nest"},
		{"", "config: c.yaml", "cannot name another"},
		{"", "workers = 2", `want lines of the form "flag: value"`},
		{"", "join: " + strings.Repeat("[", 100_000), "at most 5,000"},
		{"", strings.Repeat("#", maxConfigBytes+1), "at most 256 KiB"},
		{"--\x1b[2J", "", `unknown flag --\x1b[2J`},
	} {
		if writeConfig(t, c.config); c.config != "" {
			c.args = "--config c.yaml"
		}
		launch(t.Context(), c.args, nil, WithFlags(own)).wantExit(t, exitUsage, c.says)
	}
	t.Setenv("ACTORD_LOG_LEVEL", "loud")
	launch(t.Context(), "", nil).wantExit(t, exitUsage, `ACTORD_LOG_LEVEL: cannot use "loud"`)
}

func TestOwnFlagsAreInTheHelpAndMayNotClash(t *testing.T) {
	own := new(flag.FlagSet)
	own.Int("size", 8, "Batches of `N`.")
	launch(t.Context(), "--help", nil, WithFlags(own)).wantExit(t, 0, "--size N                Batches of N. Default: 8.")
	own.String("node", "", "")
	launch(t.Context(), "", nil, WithFlags(own)).wantExit(t, exitFailure, "the program defines --node")
}

func TestAnyConfigIsReadOrRefusedByLine(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"node", "a", ":", ": ", " ", "\n", "\t", "- ", "[", "]", "{", "}", ",", "&a ", "*a", "!!str ", "|", ">", "'", `"`, "#", "? ", "---\n", "<<", "~", "%", "\x00",
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 12).Draw(t, "pieces"), "")
		if _, line, err := parseConfig(text); err != nil && line < 1 {
			t.Fatalf("%q: line %d: %v", text, line, err)
		}
	})
}
