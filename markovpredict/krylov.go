package markovpredict

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
)

// krylov finds a fixed point of a linear sweep by BiCGSTAB on (I − sweep)·x = 0.
// Near full load, where probability spreads through the grid by slow diffusion,
// that takes tens of steps in place of thousands of plain sweeps.
type krylov struct {
	sweep                             func([]float64)
	residual, shadow, direction, v, t []float64
}

func newKrylov(n int, sweep func([]float64)) *krylov {
	vector := func() []float64 { return make([]float64, n) }
	return &krylov{sweep, vector(), vector(), vector(), vector(), vector()}
}

// apply sets dst to (I − sweep)·x.
func (k *krylov) apply(dst, x []float64) {
	copy(dst, x)
	k.sweep(dst)
	floats.SubTo(dst, x, dst)
}

// improve moves x toward the fixed point, and says whether it was there already.
// Each call starts afresh from the true residual, which also recovers from a breakdown.
func (k *krylov) improve(ctx context.Context, x []float64) (settled bool, err error) {
	r := k.residual
	k.sweep(x)
	k.apply(r, x)
	floats.Scale(-1, r)
	goal := tolerance * tolerance * floats.Dot(x, x)
	rho := floats.Dot(r, r)
	if rho <= goal {
		return true, ctx.Err()
	}
	copy(k.shadow, r)
	copy(k.direction, r)
	for range stepsPerRound {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		k.apply(k.v, k.direction)
		alpha := rho / floats.Dot(k.shadow, k.v)
		if !positive(math.Abs(alpha)) {
			break
		}
		floats.AddScaled(x, alpha, k.direction)
		floats.AddScaled(r, -alpha, k.v)
		k.apply(k.t, r)
		omega := floats.Dot(k.t, r) / floats.Dot(k.t, k.t)
		if !positive(math.Abs(omega)) {
			break
		}
		floats.AddScaled(x, omega, r)
		floats.AddScaled(r, -omega, k.t)
		if floats.Dot(r, r) <= goal/16 {
			break
		}
		next := floats.Dot(k.shadow, r)
		floats.AddScaled(k.direction, -omega, k.v)
		floats.AddScaledTo(k.direction, r, next/rho*alpha/omega, k.direction)
		rho = next
	}
	return false, nil
}
