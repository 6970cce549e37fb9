package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

const (
	lateness   = 5 * time.Second  // how far out of order a subject's messages may be
	loginValid = 10 * time.Minute // how long a login vouches for payments
	sessionGap = 2 * time.Minute
	suspicious = 50
	natsServer = "nats" // the workers that wait for the broker
)

// Event is a payment or a login.
type Event struct {
	ID      string    `json:"id"`
	Account string    `json:"account"`
	At      time.Time `json:"at"`
	Country string    `json:"country"`
	Cents   int64     `json:"cents,omitempty"`
}

// Verdict is the score of one account's session of payments, from 0 to 100.
type Verdict struct {
	Account  string    `json:"account"`
	Start    time.Time `json:"start"`
	Payments []string  `json:"payments"`
	Cents    int64     `json:"cents"`
	Score    int       `json:"score"`
}

func (v Verdict) String() string {
	return fmt.Sprintf("score %3d  account %q  at %s  %d payments  %.2f in all",
		v.Score, v.Account, v.Start.Format(time.TimeOnly), len(v.Payments), float64(v.Cents)/100)
}

// detect builds the flow. It calls show with each verdict that has been published.
func detect(b *broker, follow bool, show func(Verdict)) *flow.Flow {
	var live []flow.Option
	if follow {
		live = append(live, flow.IdleAfter(10*time.Second))
	}
	f := flow.New("fraud", qos.Deadline(time.Second, 100))
	read := func(subject string) (flow.Keyed[string, Event], flow.Stream[flow.Failure[[]byte]]) {
		events, unreadable := flow.TryMap(flow.Source(f, subject, b.source(subject, follow)), subject+".parse", parse)
		timed := flow.EventTime(events, func(e Event) time.Time { return e.At }, lateness, live...)
		return flow.KeyBy(timed, func(e Event) string { return e.Account }), unreadable
	}
	paid, badPayments := read(payments)
	loggedIn, badLogins := read(logins)

	checked := flow.LeftJoin(paid, loggedIn, "check", loginValid, 0, check)
	byAccount := flow.KeyBy(checked, func(p checkedPayment) string { return p.Account })
	scored := flow.Map(flow.Window(byAccount, "sessions", flow.Session(sessionGap), session.add), "score", score)

	publishing := []flow.Option{flow.Server(natsServer), flow.Timeout(5 * time.Second), flow.Retry(5, time.Second)}
	flow.Sink(scored, "verdicts", func(ctx context.Context, v Verdict) error {
		err := b.publish(ctx, verdicts, v)
		if err == nil {
			show(v)
		}
		return err
	}, publishing...)
	flow.Sink(flow.Merge(badPayments, badLogins), "dead letters", b.bury, publishing...)
	return f
}

// parse refuses a time in the future, which would make every message after it late.
func parse(_ context.Context, data []byte) (e Event, err error) {
	switch err = json.Unmarshal(data, &e); {
	case err != nil:
	case e.ID == "" || e.Account == "":
		err = errors.New("it has no id, or no account")
	case e.At.Year() < 2000 || time.Until(e.At) > lateness:
		err = fmt.Errorf("its time, %v, is before 2000 or in the future", e.At)
	}
	return e, err
}

type checkedPayment struct {
	Event
	Vouched bool // there was a recent login from its country
}

func check(payment Event, logins []Event) checkedPayment {
	return checkedPayment{payment, slices.ContainsFunc(logins, func(login Event) bool { return login.Country == payment.Country })}
}

type session struct {
	Payments  []string
	Cents     int64
	Unvouched int
}

func (s session) add(p checkedPayment) session {
	s.Payments, s.Cents = append(s.Payments, p.ID), s.Cents+p.Cents
	if !p.Vouched {
		s.Unvouched++
	}
	return s
}

// score gives up to 60 for payments that no login vouches for, and up to 40 for their number.
func score(_ context.Context, pane flow.Pane[string, session]) (Verdict, error) {
	s, n := pane.Value, len(pane.Value.Payments)
	return Verdict{pane.Key, pane.Start, s.Payments, s.Cents, 60*s.Unvouched/n + min(5*(n-1), 40)}, nil
}
