package freeway

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
	"github.com/actord/actord/examples/traffic/internal/grid"
)

const crashMinute = 17*60 + 20

// The day's events, in hours since midnight.
const (
	firstHour, lastHour = 5, 18
	morningRush         = 8
	eveningRush         = 17.5
	lunchFrom, lunchTo  = 12, 12.25
	burstFrom, burstTo  = 14.5, 15
	crashHour           = crashMinute / 60.0
)

const (
	reportEvery   = 10   // seconds between a vehicle's fixes
	lunchArrivals = 10   // vehicles a minute leaving a plant in Fremont
	burstArrivals = 30   // vehicles a minute leaving the Coliseum
	queueGrowth   = 6    // km/h at which the queue behind the crash lengthens
	swerveChance  = 1e-3 // that a driver brakes hard, alone, before any one fix
	noiseMetres   = 1.5
)

// Length is how long the generated day lasts.
const Length = (lastHour - firstHour) * time.Hour

var midnight = time.Date(2008, time.February, 8, 0, 0, 0, 0, time.FixedZone("PST", -8*3600))

// Crash returns where and when the northbound lanes are blocked.
func Crash() (grid.Position, time.Time) {
	return positionAt(haywardKM), midnight.Add(crashMinute * time.Minute)
}

const (
	northbound = +1
	southbound = -1
)

type vehicle struct {
	name       string
	km, exitKM float64
	heading    float64 // northbound or southbound
	pace       float64 // of this driver, against the traffic's
}

// Generate returns the day's fixes in time order, with density times the usual
// number of vehicles. A seed always gives the same day.
func Generate(seed uint64, density float64) []gps.Fix {
	rng := rand.New(rand.NewPCG(seed, 880))
	fixes := make([]gps.Fix, 0, int(density*(1<<19)))
	var onRoad [reportEvery][]vehicle // by the second at which they report
	entered := 0
	for second := firstHour * 3600; second < lastHour*3600; second++ {
		hour, now := float64(second)/3600, midnight.Add(time.Duration(second)*time.Second)
		due := onRoad[second%reportEvery]
		for _, v := range arrivals(hour, density, rng) {
			entered++
			v.name = fmt.Sprintf("car-%04d", entered)
			due = append(due, v)
		}
		staying := due[:0]
		for _, v := range due {
			at, speed := positionAt(v.km), v.speed(hour, rng)
			fixes = append(fixes, gps.Fix{
				Vehicle: v.name, Time: now, Speed: speed, Seq: int64(len(fixes)),
				Lat: at.Lat + rng.NormFloat64()*noiseMetres/gps.MetresPerDegree,
				Lon: at.Lon + rng.NormFloat64()*noiseMetres/gps.MetresPerDegree,
			})
			if v.km += v.heading * speed * reportEvery / 3600; (v.exitKM-v.km)*v.heading > 0 {
				staying = append(staying, v)
			}
		}
		onRoad[second%reportEvery] = staying
	}
	return fixes
}

// arrivals returns the vehicles that join the road in one second.
func arrivals(hour, density float64, rng *rand.Rand) []vehicle {
	var joining []vehicle
	perMinute := 1 + 2.5*bell(hour, 12.5, 3) + 5*bell(hour, morningRush, 1) + 5*bell(hour, eveningRush, 1.2)
	if rng.Float64() < density*perMinute/60 {
		// Drawing from beyond both ends gives the road its through traffic.
		from, to := max(0, (rng.Float64()*0.6-0.2)*lengthKM), min(lengthKM, (rng.Float64()*0.6+0.6)*lengthKM)
		if rng.IntN(2) == 0 {
			from, to = to, from
		}
		joining = append(joining, newVehicle(from, to, rng))
	}
	if lunchFrom <= hour && hour < lunchTo && rng.Float64() < density*lunchArrivals/60 {
		joining = append(joining, newVehicle(fremontKM, rng.Float64()*lengthKM/2, rng))
	}
	if burstFrom <= hour && hour < burstTo && rng.Float64() < density*burstArrivals/60 {
		joining = append(joining, newVehicle(coliseumKM, rng.Float64()*lengthKM, rng))
	}
	return joining
}

func newVehicle(fromKM, toKM float64, rng *rand.Rand) vehicle {
	return vehicle{km: fromKM, exitKM: toKM, heading: math.Copysign(1, toKM-fromKM), pace: 0.9 + 0.2*rng.Float64()}
}

// speed returns the vehicle's km/h until its next fix.
func (v vehicle) speed(hour float64, rng *rand.Rand) float64 {
	speed := 108 * v.pace * (1 - 0.55*bell(hour, burstTo-0.1, 0.25)*bell(v.km, coliseumKM, 3))
	if v.heading == southbound {
		speed *= 1 - 0.75*bell(hour, morningRush, 0.8)*bell(v.km, fremontKM, 3)
		speed *= 1 - 0.78*bell(hour, eveningRush+0.3, 0.9)*bell(v.km, leandroKM+1.5, 3.2)
	} else {
		speed *= 1 - 0.35*bell(hour, eveningRush, 1)*bell(v.km, fremontKM, 3)
	}
	behindCrash := haywardKM - v.km
	switch {
	case v.heading == northbound && hour >= crashHour && behindCrash >= 0 && behindCrash < 0.3+queueGrowth*(hour-crashHour):
		return 8 + 10*rng.Float64()
	case rng.Float64() < swerveChance:
		return 15 + 10*rng.Float64()
	}
	return speed * (0.95 + 0.1*rng.Float64())
}

// bell is 1 at its centre and fades over a few widths.
func bell(x, centre, width float64) float64 {
	z := (x - centre) / width
	return math.Exp(-z * z / 2)
}
