package main

import "github.com/destel/rill"

func onRill(p pipeline) {
	var stream rill.Stream[int64]
	if p.values != nil {
		stream = rill.FromSlice(p.values, nil)
	} else {
		stream = rill.Generate(func(send func(int64), _ func(error)) { p.feed(send) })
	}
	for _, step := range p.steps {
		stream = rill.Map(stream, 1, func(v int64) (int64, error) { return step(v), nil })
	}
	if in := stream; p.windowed { // rill has no windows
		stream = rill.Generate(func(send func(int64), _ func(error)) {
			windows := newTumbler()
			for v := range in {
				windows.add(v.Value, send)
			}
			windows.flush(send)
		})
	}
	_ = rill.ForEach(stream, 1, func(v int64) error { p.sink(v); return nil }) // no stage fails
}
