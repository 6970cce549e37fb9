package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/actord/actord/runtime/connect/nats"
	"github.com/actord/actord/runtime/flow"
)

// reading is a message, and its event or else why it has none.
type reading struct {
	Event
	data  []byte
	fault error
}

// read returns a subject's events by account, and the dead letters of those that are unreadable or late.
func read(f *flow.Flow, c nats.Config, opts ...flow.Option) (flow.Keyed[string, Event], flow.Stream[nats.Message]) {
	messages := flow.KeyBy(nats.Source(f, c.Subject, c, opts...), func(nats.Message) string { return c.Subject })
	// A join would only count those that are late, so this finds them first.
	readings := flow.Process(messages, c.Subject+".parse", func(_ context.Context, _ string, latest *time.Time, m nats.Message, emit func(reading)) error {
		e, fault := parse(m.Data)
		if fault == nil && latest.Sub(e.At) > lateness {
			fault = errors.New("it came too late")
		} else if fault == nil && e.At.After(*latest) {
			*latest = e.At
		}
		emit(reading{e, m.Data, fault})
		return nil
	})
	events := flow.FlatMap(readings, c.Subject+".events", func(_ context.Context, r reading, emit func(Event)) error {
		if r.fault == nil {
			emit(r.Event)
		}
		return nil
	})
	letters := flow.FlatMap(readings, c.Subject+".faults", func(_ context.Context, r reading, emit func(nats.Message)) error {
		if r.fault != nil {
			emit(nats.Message{Data: r.data, Header: map[string][]string{"Stage": {c.Subject}, "Error": {fmt.Sprintf("%.200q", r.fault.Error())}}})
		}
		return nil
	})
	timed := flow.EventTime(events, func(e Event) time.Time { return e.At }, lateness)
	return flow.KeyBy(timed, func(e Event) string { return e.Account }), letters
}

// parse refuses a time in the future, which would make every message after it late.
func parse(data []byte) (e Event, err error) {
	switch err = json.Unmarshal(data, &e); {
	case err != nil:
	case e.ID == "" || e.Account == "":
		err = errors.New("it has no id, or no account")
	case e.At.Year() < 2000 || time.Until(e.At) > lateness:
		err = fmt.Errorf("its time, %v, is before 2000 or in the future", e.At)
	}
	return e, err
}
