package gps

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/actord/actord/runtime/tabular"
)

const fetchLimit, longestPause = 30 * time.Second, 5 * time.Minute

// Polling says where a GTFS-realtime feed of vehicle positions is, and how often to ask for it.
type Polling struct {
	URL    *url.URL
	Header http.Header
	Every  time.Duration
}

// Name leaves out the parts of the URL that may hold a key.
func (p Polling) Name() string { return p.URL.Host + p.URL.EscapedPath() }

type poller struct {
	Polling
	opts     Options
	pause    time.Duration
	answered bool // ever, with a feed
	trouble  string
	newsAt   time.Time
	previous map[string]time.Time // the vehicles of the last feed
}

// Stream returns the new fixes of each feed, until ctx ends. It outlasts any failure, unless the first answer shows that the URL is wrong.
func (p Polling) Stream(ctx context.Context, opts Options) *Stream {
	s := &Stream{name: p.Name(), opts: opts, skips: skips{opts: opts}}
	s.open = func() (*table, error) {
		t, polled := &table{name: s.name, unit: opts.Unit, skips: &s.skips}, &poller{Polling: p, opts: opts, newsAt: time.Now()}
		t.takeFeeds(func() (feed, error) { return polled.next(ctx) })
		return t, nil
	}
	return s
}

func (p *poller) next(ctx context.Context) (feed, error) {
	select {
	case <-time.After(p.pause):
	case <-ctx.Done():
	}
	f, mayPass, retryAfter, err := p.fetch(ctx)
	switch {
	case ctx.Err() != nil:
		return feed{}, io.EOF
	case err != nil && !p.answered && !mayPass:
		return feed{}, err
	case err != nil:
		p.pause = max(min(max(2*p.pause, retryAfter), longestPause), p.Every)
		p.tell(fmt.Sprintf("%v; trying again", err))
		return feed{}, nil
	}
	p.pause, p.answered = p.Every, true
	if p.dropRepeats(&f); len(f.readings) > 0 {
		p.newsAt = time.Now()
	}
	if time.Since(p.newsAt) > staleAfter {
		p.tell(fmt.Sprintf("the feed has had nothing new for over %v", staleAfter))
	} else if !f.made.IsZero() && time.Since(f.made) > staleAfter {
		p.tell("the feed is stale: it was made over " + staleAfter.String() + " ago")
	} else {
		p.tell("")
	}
	return f, nil
}

// tell notes only changes.
func (p *poller) tell(trouble string) {
	if trouble != p.trouble && trouble == "" {
		p.opts.notef("%s: the feed is well again", p.Name())
	} else if trouble != p.trouble {
		p.opts.notef("%s: %s", p.Name(), trouble)
	}
	p.trouble = trouble
}

// dropRepeats also drops what is older, as from a cache that is behind.
func (p *poller) dropRepeats(f *feed) {
	latest := make(map[string]time.Time, len(f.readings))
	f.readings = slices.DeleteFunc(f.readings, func(r reading) bool {
		before, known := p.previous[r.Vehicle]
		if latest[r.Vehicle] = r.Time; known && before.After(r.Time) && r.problem == nil && before.Sub(r.Time) < staleAfter {
			latest[r.Vehicle] = before
		}
		return known && latest[r.Vehicle].Equal(before)
	})
	if len(latest) > 0 {
		p.previous = latest
	}
}

func (p *poller) fetch(ctx context.Context) (f feed, mayPass bool, retryAfter time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchLimit)
	defer cancel()
	request := &http.Request{Method: http.MethodGet, URL: p.URL, Header: p.Header.Clone()}
	response, err := http.DefaultClient.Do(request.WithContext(ctx))
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return f, true, 0, withURL.Err
	}
	defer response.Body.Close() //nolint:errcheck // nothing was written
	if code := response.StatusCode; code != http.StatusOK {
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		return f, code >= 500 || code == http.StatusTooManyRequests, time.Duration(min(seconds, 3600)) * time.Second, fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
	}
	body, err := tabular.Decode(response.Body) // it may be a gzip file
	if err == nil {
		f, err = readFeed(body)
	}
	return f, errors.Is(err, io.ErrUnexpectedEOF) || ctx.Err() != nil, 0, err
}
