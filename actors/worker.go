package actors

// assignment is what a resting goroutine is woken with: a slot with which to
// pick, or a train that has been started for it.
type assignment struct {
	slot  *slot
	train *train
}

// worker is a goroutine that runs a server's trains while it holds a slot.
type worker struct {
	*server
	assignments chan assignment
	running     *train
}

// spareGoroutines is how many more goroutines than workers may rest, so that
// handlers that pause often do not start a goroutine each time.
const spareGoroutines = 16

// rouse gives an assignment to the goroutine that has rested least, or to a new one.
func (s *server) rouse(a assignment) {
	if len(s.resting) > 0 {
		pop(&s.resting).assignments <- a
		return
	}
	s.engine.goroutines.join()
	go (&worker{server: s, assignments: make(chan assignment, 1)}).run(a)
}

func (s *server) dismissWorkers() {
	for len(s.resting) > 0 {
		close(pop(&s.resting).assignments)
	}
}

// run is the goroutine's body. It is called without the lock.
func (w *worker) run(a assignment) {
	defer func() {
		if w.running != nil {
			// The handler called runtime.Goexit. The train knows its position.
			go w.run(assignment{train: w.running})
		}
	}()
	for more := true; more; a, more = <-w.assignments {
		if abandoned := w.serve(a); abandoned {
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
	w.engine.goroutines.leave()
}

// serve runs trains for as long as the goroutine has a slot and there are any.
// It is called without the lock, and returns with it. It reports whether the
// engine has given up on the goroutine.
func (w *worker) serve(a assignment) (abandoned bool) {
	e, slot, t := w.engine, a.slot, a.train
	if t == nil {
		e.lock()
	}
	for {
		if t == nil {
			if t = w.pick(slot); t == nil || t.resume() {
				return false
			}
			e.mu.Unlock()
		}
		w.running = t
		t.run()
		w.running = nil

		e.lockAt(t.conclude())
		abandoned = t.abandoned
		slot = w.keepSlot(t)
		quick := t.Position() >= lingerAfter
		t.finish()
		t = nil
		if slot == nil {
			return abandoned
		}
		if abandoned {
			w.seeking--
			w.release(slot)
			return true
		}
		w.breatheIfDue(slot)
		if quick {
			w.linger()
		}
	}
}

// keepSlot stops a train, and returns the slot with which its goroutine is to
// pick again, if there is one. That slot counts as seeking from now on, so the
// work that the train made ready wakes no second worker.
func (s *server) keepSlot(t *train) *slot {
	slot := t.stop()
	if slot == nil {
		slot = s.takeSlot()
	}
	if slot != nil {
		s.seeking++
	}
	return slot
}
