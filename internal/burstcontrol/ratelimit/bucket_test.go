package ratelimit

import (
	"testing"
	"time"

	"github.com/actord/actord/qos"
)

func limited(rate float64) Bucket {
	b := New(time.Second, qos.Deadline(2*time.Second, 1))
	b.SetRate(0, rate)
	return b
}

func TestSheddingKeepsToTheRate(t *testing.T) {
	for _, rate := range []float64{0.7, 37, 99} {
		b, passed := limited(rate), 0
		for now := time.Duration(0); now <= 100*time.Second; now += 10 * time.Millisecond {
			taken, _ := b.Take(now, 1)
			passed += taken
		}
		if want := int(100 * rate); passed < want-1 || passed > want {
			t.Errorf("%d passed at %v a second, want %d", passed, rate, want)
		}
	}
}

func TestOneWaitIsEnough(t *testing.T) {
	b, now := limited(30), time.Duration(0)
	for range 300 {
		_, wait := b.Take(now, 1)
		now += wait
		if taken, _ := b.Take(now, 5); taken != 1 {
			t.Fatalf("%d passed after waiting %v", taken, wait)
		}
	}
	if now.Round(time.Millisecond) != 10*time.Second {
		t.Errorf("300 messages took %v", now)
	}
}

func TestAClumpIsBoundedUntilTheLimitLifts(t *testing.T) {
	b := limited(100)
	if taken, _ := b.Take(time.Minute, 1000); taken != 50 {
		t.Errorf("%d passed at once, want a quarter of the deadline's worth", taken)
	}
	b.SetRate(time.Minute, 0)
	if taken, _ := b.Take(time.Minute, 1000); taken != 1000 {
		t.Errorf("%d passed with no limit", taken)
	}
}
