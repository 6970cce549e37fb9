package engine

import "time"

// worker is a goroutine that runs a server's trains for as long as it gets slots.
type worker struct {
	*Server
	roused  chan struct{}
	running *Train // or, when it is roused, one that has been started for it; nil to pick one
}

// spareGoroutines is how many more goroutines than workers may rest, so that
// handlers that pause often do not start a goroutine each time.
const spareGoroutines = 16

// rouse wakes the goroutine that has rested least, or starts one. Unless it is
// given a train, that goroutine must already count as seeking.
func (s *Server) rouse(t *Train) {
	if len(s.resting) > 0 {
		w := pop(&s.resting)
		w.running = t
		s.engine.mu.wake(w.roused)
		return
	}
	s.engine.Goroutines.Join()
	go (&worker{Server: s, roused: make(chan struct{}, 1), running: t}).run()
}

func (s *Server) dismissWorkers() {
	for len(s.resting) > 0 {
		close(pop(&s.resting).roused)
	}
}

// run is the goroutine's body. It is called without the lock.
func (w *worker) run() {
	defer func() {
		if w.running != nil {
			// The handler called runtime.Goexit. The train knows its position.
			go w.run()
		}
	}()
	for more := true; more; _, more = <-w.roused {
		if abandoned := w.serve(w.running); abandoned {
			w.engine.mu.Unlock()
			return
		}
		dismissed := w.engine.stopped || len(w.resting) >= w.workers+spareGoroutines
		if !dismissed {
			w.resting = append(w.resting, w)
		}
		w.engine.mu.Unlock()
		if dismissed {
			break
		}
	}
	w.engine.Goroutines.Leave()
}

// serve runs trains for as long as there are any, and slots for them. It is
// called without the lock, and returns with it. It reports whether the engine
// has given up on the goroutine.
func (w *worker) serve(t *Train) (abandoned bool) {
	e := w.engine
	if t == nil {
		e.lock()
	}
	for ; ; t = nil {
		if t == nil {
			if t = w.pick(); t == nil || t.resume() {
				return false
			}
			e.mu.Unlock()
		}
		quick := t.Input.Len() >= lingerAfter
		var now time.Duration
		for next := t; next != nil; next = t.handOver(now) {
			t, w.running = next, next
			t.deliver()
			now = t.Clock.Now()
		}
		w.running = nil

		t.conclude(now)
		e.lockAt(now)
		t.concluded = true
		t.uncouple()
		abandoned := t.abandoned
		slot := t.stop()
		t.finish()
		if abandoned {
			w.stopSeeking()
			return true
		}
		w.breatheIfDue(slot)
		if quick {
			w.linger()
		}
	}
}
