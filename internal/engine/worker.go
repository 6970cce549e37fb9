package engine

// worker is a goroutine that runs a server's trains for as long as it gets slots.
type worker struct {
	*Server
	// roused wakes it with a train that has been started for it, or with nil to pick one.
	roused  chan *Train
	running *Train
}

// spareGoroutines is how many more goroutines than workers may rest, so that
// handlers that pause often do not start a goroutine each time.
const spareGoroutines = 16

// rouse wakes the goroutine that has rested least, or starts one. Unless it is
// given a train, that goroutine must already count as seeking.
func (s *Server) rouse(t *Train) {
	if len(s.resting) > 0 {
		pop(&s.resting).roused <- t
		return
	}
	s.engine.Goroutines.Join()
	go (&worker{Server: s, roused: make(chan *Train, 1)}).run(t)
}

func (s *Server) dismissWorkers() {
	for len(s.resting) > 0 {
		close(pop(&s.resting).roused)
	}
}

// run is the goroutine's body. It is called without the lock.
func (w *worker) run(t *Train) {
	defer func() {
		if w.running != nil {
			// The handler called runtime.Goexit. The train knows its position.
			go w.run(w.running)
		}
	}()
	for more := true; more; t, more = <-w.roused {
		if abandoned := w.serve(t); abandoned {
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
		w.running = t
		t.deliver()
		w.running = nil

		e.lockAt(t.conclude())
		abandoned, quick := t.abandoned, t.Position() >= lingerAfter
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
