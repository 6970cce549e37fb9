package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/actord/actord/runtime/admin"
)

const clearScreen = "\x1b[H\x1b[2J"

type statusCommand struct {
	client
	watch, json bool
}

func (c *command) status(ctx context.Context, args []string) error {
	var s statusCommand
	f := new(flag.FlagSet)
	f.BoolVar(&s.watch, "watch", false, "Show it afresh every second, until Ctrl-C.")
	f.BoolVar(&s.json, "json", false, "Print JSON; with --watch, one line a second.")
	if err := s.parse(c, "status", "Show a running node's flows, servers and burst decisions.", f, args); err != nil {
		return err
	}
	if s.watch {
		return s.follow(ctx, c.stdout, c.stderr)
	}
	text, err := s.fetch(ctx)
	if err == nil {
		_, err = io.WriteString(c.stdout, text)
	}
	return err
}

// follow outlasts a node's restart, since that is when people watch.
func (s statusCommand) follow(ctx context.Context, stdout, stderr io.Writer) error {
	file, ok := stdout.(*os.File)
	inPlace := ok && !s.json && term.IsTerminal(int(file.Fd()))
	for ticks := time.Tick(time.Second); ; {
		text, err := s.fetch(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && inPlace:
			text = clearScreen + printable(err.Error()) + "\n"
		case err != nil:
			fmt.Fprintln(stderr, printable(err.Error()))
		case inPlace:
			text = clearScreen + fitScreen(text, file)
		case !s.json:
			text += "\n"
		}
		if _, err := io.WriteString(stdout, text); err != nil {
			return err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
	}
}

// fitScreen keeps the top of the text, which would otherwise scroll away.
func fitScreen(text string, terminal *os.File) string {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if _, height, err := term.GetSize(int(terminal.Fd())); err == nil && height > 2 && len(lines) >= height {
		return fmt.Sprintf("%s\n(%d more lines)\n", strings.Join(lines[:height-2], "\n"), len(lines)-height+2)
	}
	return text
}

// fetch returns the status as it is to be printed.
func (s statusCommand) fetch(ctx context.Context) (string, error) {
	body, err := s.get(ctx, "/api/status", 0)
	if err != nil {
		return "", err
	}
	var status admin.Status
	if err := json.Unmarshal(body, &status); err != nil || status.Policy == "" || len(status.Recent.Flows) != len(status.Flows) {
		return "", fmt.Errorf("%s is not an admin port: its answer is not a node's status", s.shown())
	}
	if !s.json {
		return statusText(withHealth(status)), nil
	}
	// The node's own JSON is passed on, since a newer node may have more keys.
	var out bytes.Buffer
	if body = bytes.TrimSpace(body); s.watch {
		err = json.Compact(&out, body)
	} else {
		err = json.Indent(&out, body, "", "  ")
	}
	return out.String() + "\n", err
}

// withHealth is for a node of an earlier release, which says nothing of it.
func withHealth(s admin.Status) admin.Status {
	if len(s.Health) == len(s.Flows) {
		return s
	}
	s.Health = nil
	for _, f := range s.Recent.Flows {
		h := admin.Health{State: "running", Why: cmp.Or(f.Err, f.Stalled), Classes: make([]*float64, len(f.Classes))}
		if h.Trouble = h.Why != ""; f.Err != "" {
			h.State = "failed"
		} else if f.Ended {
			h.State = "ended"
		}
		s.Health = append(s.Health, h)
	}
	return s
}
