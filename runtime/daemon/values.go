package daemon

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/actord/actord/burst"
)

// define adds a flag whose text is checked as it is read, so that an error can say where it came from.
func define[T any](flags *flag.FlagSet, value *T, name string, parse func(string) (T, error), usage string) {
	flags.Var(checked[T]{value, parse}, name, usage)
}

type checked[T any] struct {
	value *T
	parse func(string) (T, error)
}

func (c checked[T]) Set(text string) (err error) {
	*c.value, err = c.parse(text)
	return err
}

func (c checked[T]) Get() any { return *c.value }

// String is empty, since each flag's usage gives its default in words.
func (checked[T]) String() string { return "" }

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("want a time with its unit, such as 500ms, 30s or 24h")
	}
	return d, nil
}

func parseMode(text string) (mode burst.Mode, err error) {
	err = mode.UnmarshalText([]byte(text))
	return mode, err
}

func parseLevel(text string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(text)) != nil {
		err = errors.New("want debug, info, warn or error")
	}
	return level, err
}

func between(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		return n, nil
	}
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", errors.New("want " + strings.Join(choices, " or "))
		}
		return text, nil
	}
}

// parseAdmin returns host:port, or "" for none. With no host it is loopback, not
// every interface as elsewhere in Go.
func parseAdmin(text string) (string, error) {
	if text == "off" || text == "false" || text == "" {
		return "", nil
	}
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if _, wrongPort := strconv.ParseUint(port, 10, 16); err != nil || wrongPort != nil {
		return "", errors.New("want HOST:PORT or a port, such as " + defaultAdmin)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}

func parseFailAfter(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d != 0 && (d < 100*time.Millisecond || d > 24*time.Hour) {
		return 0, errors.New("want a time from 100ms to 24h")
	}
	return d, err
}
