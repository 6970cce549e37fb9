package ratefile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// toSeries puts sorted rows with distinct times into slots.
func toSeries(rows []row, opts Options) (Series, error) {
	if len(rows) < 2 {
		return Series{}, fmt.Errorf("a history needs rates at two times or more, and the file has %d", len(rows))
	}
	first, last := rows[0], rows[len(rows)-1]
	s := Series{Start: first.at.In(last.at.Location()), Slot: opts.Slot}
	if s.Slot == 0 {
		s.Slot = spacing(rows)
	}
	if err := checkSpan(first, last, s.Slot); err != nil {
		return Series{}, err
	} else if monthly, ok := byMonth(rows); ok && opts.Slot == 0 {
		return monthly, nil
	}
	inSlot := 0.0
	for i, r := range rows {
		offset := r.at.Sub(first.at)
		if opts.Slot == 0 {
			offset = offset.Round(s.Slot)
		}
		slot := int(offset / s.Slot)
		if slot < len(s.Rates) {
			if opts.Slot == 0 {
				return Series{}, fmt.Errorf("lines %d and %d are %v apart, and most rows are %v apart; pass --slot to average the rows in each slot",
					rows[i-1].line, r.line, r.at.Sub(rows[i-1].at), s.Slot)
			}
			inSlot++
			s.Rates[slot] += (r.rate - s.Rates[slot]) / inSlot
			continue
		}
		if slot > len(s.Rates) && opts.Zone == nil {
			if note, ok := summerTimeNote(rows[i-1], r, s.Slot); ok {
				s.Notes = append(s.Notes, note)
			}
		}
		for len(s.Rates) < slot {
			s.Rates = append(s.Rates, math.NaN())
		}
		s.Rates, inSlot = append(s.Rates, r.rate), 1
	}
	return s, nil
}

func checkSpan(first, last row, slot time.Duration) error {
	if span := last.at.Sub(first.at); span/slot >= MaxRows || span > 200*Year {
		return fmt.Errorf("from %s on line %d to %s on line %d is more than %d slots of %v, or 200 years; correct a stray time, or pass a longer --slot",
			first.at.Format(time.DateTime), first.line, last.at.Format(time.DateTime), last.line, MaxRows, slot)
	}
	return nil
}

// spacing returns the usual step between rows, allowing for gaps and for a
// logger that is a little early or late.
func spacing(rows []row) time.Duration {
	steps := make([]time.Duration, len(rows)-1)
	for i := range steps {
		steps[i] = rows[i+1].at.Sub(rows[i].at)
	}
	slices.SortFunc(steps, cmp.Compare)
	low := steps[len(steps)/4]
	sum, n := 0.0, 0.0
	for _, step := range steps {
		if step > low/2 && step-low < low/2 {
			sum, n = sum+float64(step), n+1
		}
	}
	mean := time.Duration(sum / max(n, 1))
	for _, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second, time.Millisecond} {
		if round := mean.Round(unit); round > 0 && (round-mean).Abs() <= mean/200 {
			return round
		}
	}
	return max(mean, 1)
}
