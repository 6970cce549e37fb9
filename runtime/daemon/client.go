package daemon

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A client asks a running node's admin port.
type client struct{ base string }

const (
	answerTimeout  = 5 * time.Second
	maxAnswerBytes = 64 << 20
)

// parse reads the flags of a command, which are those of f and the node's address.
func (c *client) parse(of *command, verb, about string, f *flag.FlagSet, args []string) error {
	c.base = "http://" + defaultAdmin
	define(f, &c.base, "admin", parseAdminURL, "The node's admin `address`, or the URL at which its handler is mounted. Default: "+defaultAdmin+".")
	f.String(configFlag, "", "Take the admin address from the node's config `file`.")
	p := &parser{
		usage: of.name + " " + verb, about: about, help: of.stdout,
		groups: []group{{"Flags", []*flag.FlagSet{f}}}, shared: []string{"admin", configFlag},
	}
	return p.parse(args)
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

func (c client) get(ctx context.Context, path string, takes time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, takes+answerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no node answers at %s (%w); start one with serve, or give its --admin address", c.shown(), failure.Err)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close() //nolint:errcheck // only read
	if response.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(response.Body, 1000)) // the status is enough
		if response.StatusCode == http.StatusConflict {
			return nil, errors.New(strings.TrimSpace(string(why)))
		}
		return nil, fmt.Errorf("%s%s answers %s", c.shown(), path, response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	if len(body) > maxAnswerBytes {
		return nil, fmt.Errorf("%s answers with more than the limit of 64 MiB", c.shown())
	}
	return body, err
}

// shown returns the URL without any password.
func (c client) shown() string {
	if u, err := url.Parse(c.base); err == nil {
		return u.Redacted()
	}
	return c.base
}
