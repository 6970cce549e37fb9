package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/actord/actord/runtime/admin"
)

const (
	statusTimeout  = 5 * time.Second
	maxStatusBytes = 64 << 20
	clearScreen    = "\x1b[H\x1b[2J"
)

type statusCommand struct {
	base        string // the admin handler's URL
	watch, json bool
}

func (c *command) status(ctx context.Context, args []string) error {
	s := statusCommand{base: "http://" + defaultAdmin}
	f := new(flag.FlagSet)
	define(f, &s.base, "admin", parseAdminURL, "The node's admin `address`, or the URL at which its handler is mounted. Default: "+defaultAdmin+".")
	f.String(configFlag, "", "Take the admin address from the node's config `file`.")
	f.BoolVar(&s.watch, "watch", false, "Show it afresh every second, until Ctrl-C.")
	f.BoolVar(&s.json, "json", false, "Print JSON; with --watch, one line a second.")
	p := &parser{
		usage: c.name + " status", about: "Show a running node's flows, servers and burst decisions.", help: c.stdout,
		groups: []group{{"Flags", []*flag.FlagSet{f}}}, shared: []string{"admin", configFlag},
	}
	if err := p.parse(args); err != nil {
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

func parseAdminURL(text string) (string, error) {
	if u, err := url.Parse(text); err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" {
		u.RawQuery, u.Fragment = "", ""
		return strings.TrimSuffix(u.String(), "/"), nil
	}
	addr, err := parseAdmin(text)
	if err == nil && addr == "" {
		err = errors.New("a node with no admin port has no status to show")
	}
	return "http://" + addr, err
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
	body, err := s.get(ctx)
	if err != nil {
		return "", err
	}
	var status admin.Status
	if err := json.Unmarshal(body, &status); err != nil || status.Policy == "" || len(status.Recent.Flows) != len(status.Flows) {
		return "", fmt.Errorf("%s is not an admin port: its answer is not a node's status", s.shown())
	}
	if !s.json {
		return statusText(status), nil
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

func (s statusCommand) get(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.base+"/api/status", nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no node answers at %s (%w); start one with serve, or give its --admin address", s.shown(), failure.Err)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close() //nolint:errcheck // only read
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s/api/status answers %s", s.shown(), response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxStatusBytes+1))
	if len(body) > maxStatusBytes {
		return nil, fmt.Errorf("%s answers with more than the limit of 64 MiB", s.shown())
	}
	return body, err
}

// shown returns the URL without any password.
func (s statusCommand) shown() string {
	if u, err := url.Parse(s.base); err == nil {
		return u.Redacted()
	}
	return s.base
}
