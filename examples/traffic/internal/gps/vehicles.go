package gps

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/actord/actord/runtime/tabular"
)

// mostCandidates is how many of a file's columns are tried as its vehicle's.
const mostCandidates = 64

const nameTheVehicle = `name its column "vehicle id", or pass --column vehicle=HEADING`

// findVehicles goes by the headings unless the fixes belie them: one vehicle cannot be in two places,
// and a column that never repeats, in what looks like one track, only numbers the rows.
func (c *csvReader) findVehicles() {
	var rows []tabular.Row
	var fixes []Fix
	for _, row := range c.sample {
		if r := c.parse(row); r.problem == nil && r.check() == nil {
			r.Seq = int64(len(rows))
			rows, fixes = append(rows, row), append(fixes, r.Fix)
		}
	}
	sortByTime(fixes)
	try := func(vehicleOf func(tabular.Row) string) (vehicles int, fits bool) {
		for i := range fixes {
			fixes[i].Vehicle = vehicleOf(rows[fixes[i].Seq])
		}
		return countVehicles(fixes)
	}
	_, isOneTrack := try(func(tabular.Row) string { return "" })
	named := vehicleColumn
	if c.rows.Heading(named) == "" {
		named = idColumn
	}
	if heading := c.rows.Heading(named); heading != "" {
		c.hasVehicle, c.vehicleOf = true, func(row tabular.Row) string { return row.Text(named) }
		switch vehicles, fits := try(c.vehicleOf); {
		case c.opts.Columns["vehicle"] != "":
			return
		case named == idColumn && isOneTrack && vehicles == len(fixes) && vehicles >= 10:
			c.hasVehicle, c.vehicleOf = false, nil
			c.notef("%.60q is different in each row of what looks like one track, so it is not the vehicle; --column vehicle=HEADING overrides", heading)
		case fits:
			if named == idColumn {
				c.notef("vehicles are told apart by %.60q; --column vehicle=HEADING overrides", heading)
			}
			return
		}
	}
	if c.opts.Columns["vehicle"] == noColumn {
		c.hasVehicle = true // so that it is not doubted
		return
	} else if !c.hasVehicle && isOneTrack {
		c.notef("there is no vehicle column, so each file is taken as one vehicle")
		return
	}
	headings, best, fewest := c.rows.Headings(), -1, len(fixes)/3+1
	for place := range min(len(headings), mostCandidates) {
		isMeasurement := slices.ContainsFunc([]int{timeColumn, latColumn, lonColumn, speedColumn}, func(column int) bool {
			return headings[place] != "" && strings.HasPrefix(c.rows.Heading(column), headings[place])
		})
		if vehicles, fits := try(func(row tabular.Row) string { return row.Field(place) }); fits && vehicles < fewest && !isMeasurement {
			best, fewest = place, vehicles
		}
	}
	if best >= 0 {
		c.hasVehicle, c.vehicleOf = true, func(row tabular.Row) string { return row.Field(best) }
		c.notef("vehicles are told apart by %.60q, or else one would be in two places; --column vehicle=HEADING overrides", headings[best])
	} else if c.hasVehicle {
		c.notef("the vehicles of %.60q jump about, but no other column fits better; --column vehicle=HEADING overrides", c.rows.Heading(named))
	}
}

// countVehicles takes fixes in time order, and reports whether few of them jump: further than
// anything moves, or fast and then back again.
func countVehicles(fixes []Fix) (vehicles int, fit bool) {
	const leastJump, fast = 200, 150 // metres, km/h
	latest, jumps := map[string][2]*Fix{}, 0
	for i := range fixes {
		fix := &fixes[i]
		before := latest[fix.Vehicle]
		latest[fix.Vehicle] = [2]*Fix{fix, before[0]}
		if before[0] == nil {
			continue
		}
		metres, speed := math.Hypot(fix.Offset(*before[0])), fix.speedSince(*before[0])
		if metres > leastJump && (speed > MaxSpeed || speed > fast && math.Hypot(fix.Offset(*cmp.Or(before[1], before[0]))) < metres/2) {
			jumps++
		}
	}
	return len(latest), jumps <= 2 || jumps <= (len(fixes)-len(latest))/10
}

// checkOneVehicle refuses a file of many vehicles that nothing tells apart, which would give a wrong map.
func (t *table) checkOneVehicle(fixes []Fix) error {
	if t.hasVehicle {
		return nil
	}
	sortByTime(fixes)
	if _, fit := countVehicles(fixes); !fit {
		return fmt.Errorf("%s has no vehicle column, and its fixes jump about too much to be one vehicle's; %s", t.name, nameTheVehicle)
	}
	return nil
}
