package main

import "sync"

// sideBySide runs each pipeline on a goroutine of its own.
func sideBySide(run func(pipeline)) func(...pipeline) error {
	return func(pipelines ...pipeline) error {
		var running sync.WaitGroup
		for _, p := range pipelines {
			running.Go(func() { run(p) })
		}
		running.Wait()
		return nil
	}
}

// produce runs a stage on a goroutine, and returns its output.
func produce[T any](size int, stage func(out chan<- T)) <-chan T {
	out := make(chan T, size)
	go func() {
		defer close(out)
		stage(out)
	}()
	return out
}

func onChannels(p pipeline) {
	stream := produce(buffer, func(out chan<- int64) { p.each(func(v int64) { out <- v }) })
	if p.orders != nil {
		p.orders.onChannels(stream, p.sink)
		return
	}
	for _, step := range p.steps {
		in := stream
		stream = produce(buffer, func(out chan<- int64) {
			for v := range in {
				out <- step(v)
			}
		})
	}
	if in := stream; p.windowed {
		stream = produce(buffer, func(out chan<- int64) {
			windows, emit := newTumbler(), func(count int64) { out <- count }
			for v := range in {
				windows.add(v, emit)
			}
			windows.flush(emit)
		})
	}
	for v := range stream {
		p.sink(v)
	}
}

const batchSize = 256

// inBatches sends what each emits, once there is a batch of it.
func inBatches(each func(emit func(int64))) <-chan []int64 {
	return produce(buffer/batchSize, func(out chan<- []int64) {
		batch := make([]int64, 0, batchSize)
		each(func(v int64) {
			if batch = append(batch, v); len(batch) == batchSize {
				out <- batch
				batch = make([]int64, 0, batchSize)
			}
		})
		out <- batch
	})
}

// onBatchedChannels is the limit, not a peer: a message waits until its batch is full.
func onBatchedChannels(p pipeline) {
	stream := inBatches(p.each)
	for _, step := range p.steps {
		in := stream
		stream = produce(buffer/batchSize, func(out chan<- []int64) {
			for batch := range in {
				for i, v := range batch {
					batch[i] = step(v)
				}
				out <- batch
			}
		})
	}
	if in := stream; p.windowed {
		stream = inBatches(func(emit func(int64)) {
			windows := newTumbler()
			for batch := range in {
				for _, v := range batch {
					windows.add(v, emit)
				}
			}
			windows.flush(emit)
		})
	}
	for batch := range stream {
		for _, v := range batch {
			p.sink(v)
		}
	}
}
