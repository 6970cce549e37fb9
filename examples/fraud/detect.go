package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/connect/nats"
	"github.com/actord/actord/runtime/flow"
)

const (
	lateness   = 5 * time.Second  // how far out of order a subject's messages may be
	loginValid = 10 * time.Minute // how long a login vouches for payments
	sessionGap = 2 * time.Minute
	suspicious = 50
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

// detect builds the flow. It calls show with each verdict at once, and again if it is killed before its next checkpoint.
func detect(url string, o options, show func(Verdict)) *flow.Flow {
	var durably []flow.DurableOption
	if o.keepOpen {
		durably = append(durably, flow.KeepOpen())
	}
	f := flow.New("fraud", qos.Deadline(time.Second, 100), flow.Durable(durably...))

	// Payments do not wait long for logins that have fallen silent. But time never runs ahead of the
	// payments, however long their producer stalls, so a session is scored only when a later payment comes.
	var whileQuiet []flow.Option
	if o.follow {
		whileQuiet = append(whileQuiet, flow.IdleAfter(10*time.Second))
	}
	paid, badPayments := read(f, nats.Config{URL: url, Subject: payments, StopAtEnd: !o.follow})
	loggedIn, badLogins := read(f, nats.Config{URL: url, Subject: logins, StopAtEnd: !o.follow}, whileQuiet...)

	checked := flow.LeftJoin(paid, loggedIn, "check", loginValid, 0, check)
	byAccount := flow.KeyBy(checked, func(p checkedPayment) string { return p.Account })
	scored := flow.Map(flow.Window(byAccount, "sessions", flow.Session(sessionGap), session.add), "score", score)
	flow.Sink(scored, "show", func(_ context.Context, v Verdict) error {
		show(v)
		return nil
	})

	encoded := flow.Map(scored, "encode", func(_ context.Context, v Verdict) (m nats.Message, err error) {
		m.Data, err = json.Marshal(v)
		return m, err
	})
	nats.Sink(encoded, "verdicts", nats.Config{URL: url, Subject: verdicts})
	// A letter that its headers make too large is stored in parts.
	nats.Sink(flow.Merge(badPayments, badLogins), "dead letters", nats.Config{URL: url, Subject: deadLetters, DeadLetters: deadLetters})
	return f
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
