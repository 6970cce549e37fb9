package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"
)

const alertEvery = 2 * time.Millisecond

// alertSource emits, for each of n alerts, the Unix nanosecond from which its delay counts.
type alertSource func(n int, emit func(int64)) error

// fromTimer counts from when each alert was due.
func fromTimer(n int, emit func(int64)) error {
	began := time.Now()
	for i := range n {
		due := began.Add(time.Duration(i+1) * alertEvery)
		time.Sleep(time.Until(due))
		emit(due.UnixNano())
	}
	return nil
}

// senderEnv makes this program the far end of fromSocket.
const senderEnv = "PEERS_SEND_ALERTS"

// fromSocket counts from when each alert was written. The writer is another
// process, since a goroutine of ours would be as starved as the reader.
func fromSocket(n int, emit func(int64)) (err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, listener.Close()) }()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	sender := exec.Command(self)
	sender.Env = append(os.Environ(), fmt.Sprintf("%s=%s %d", senderEnv, listener.Addr(), n))
	sender.Stderr = os.Stderr
	if err := errors.Join(listener.SetDeadline(time.Now().Add(time.Minute)), sender.Start()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sender.Wait()) }()
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if _, err := conn.Write([]byte{0}); err != nil { // says that we are listening
		return err
	}
	for range n {
		var sent int64
		if err := binary.Read(conn, binary.BigEndian, &sent); err != nil {
			return err
		}
		emit(sent)
	}
	return nil
}

func sendAlerts(setting string) error {
	var address string
	var n int
	if _, err := fmt.Sscan(setting, &address, &n); err != nil {
		return err
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	if _, err = conn.Read(make([]byte, 1)); err == nil {
		_ = fromTimer(n, func(int64) { err = errors.Join(err, binary.Write(conn, binary.BigEndian, time.Now().UnixNano())) })
	}
	return errors.Join(err, conn.Close())
}

// twoForEachCore returns two-stage bulk pipelines.
func twoForEachCore(step func(int64) int64, grain int64) func(scale) *background {
	return func(scale) *background { return newBackground(2*runtime.GOMAXPROCS(0), 2, step, grain) }
}

// alertsBesideBulk measures the p99 of so many alerts through three stages, and the rate of the bulk work.
func alertsBesideBulk(source alertSource, count int, alertStep work, newBulk func(scale) *background) measure {
	return func(on peer, s scale) ([]float64, error) {
		bulk := newBulk(s)
		n, allDelivered := s.count(count), make(chan struct{})
		var delays []time.Duration
		var bulkRate float64
		var sourceErr error
		alerts := pipeline{
			urgent: true,
			feed: func(emit func(int64)) {
				bulk.settle()
				time.Sleep(s.time(200 * time.Millisecond))
				bulkRate = bulk.rateDuring(func() {
					if sourceErr = source(n, emit); sourceErr == nil {
						<-allDelivered
					}
				})
			},
			steps: []func(int64) int64{alertStep.step, alertStep.step},
			sink: func(from int64) {
				alertStep.step(from)
				if delays = append(delays, time.Since(time.Unix(0, from))); len(delays) == n {
					close(allDelivered)
				}
			},
		}
		if err := errors.Join(on.run(append(bulk.pipelines, alerts)...), sourceErr); err != nil {
			return nil, err
		}
		return []float64{percentile(delays, 99), bulkRate}, nil
	}
}

// idleTrips measures the median time of one message through four trivial stages
// that hold no other. It is sent once the last has arrived, and rest has passed.
func idleTrips(n int, rest time.Duration) measure {
	return func(on peer, s scale) ([]float64, error) {
		trips := make([]time.Duration, 0, s.count(n))
		var sent time.Time
		arrived := make(chan struct{}, 1)
		err := on.run(pipeline{
			feed: func(emit func(int64)) {
				for range s.count(n) {
					time.Sleep(rest)
					sent = time.Now()
					emit(0)
					<-arrived
				}
			},
			steps: threeTrivialSteps,
			sink: func(int64) {
				trips = append(trips, time.Since(sent))
				arrived <- struct{}{}
			},
		})
		if err != nil {
			return nil, err
		}
		return []float64{percentile(trips, 50)}, nil
	}
}

// percentile returns seconds.
func percentile(delays []time.Duration, percent int) float64 {
	slices.Sort(delays)
	return delays[len(delays)*percent/100].Seconds()
}
