package scenario

import (
	"errors"
	"fmt"
	"sync"
	"time"

	engine "github.com/actord/actord/internal/engine/message"
	"github.com/actord/actord/internal/model/chance"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/sim"
)

var (
	errAbandoned error = engine.Abandoned // counts as a drop, and not as a failure
	errByChance        = errors.New("it failed by chance")
)

func (m message) abandoned() bool { return m.Left != 0 && time.Now().UnixNano() >= m.Left }

// classOf draws the class of a new message, as the simulator does.
func classOf(f *sim.Flow, id uint64) sim.Class {
	if len(f.Classes) == 0 {
		return sim.Class{Tenants: f.Tenants, Patience: f.Patience}
	}
	i, _ := chance.Choose(id, "class", f.Classes, func(c *sim.Class) float64 { return c.Part })
	return f.Classes[i]
}

func labelled(in flow.Stream[message], f sim.Flow) flow.Stream[message] {
	costs, hasTenants := map[string]qos.Func{}, len(f.Tenants) > 0
	for _, class := range f.Classes {
		costs[class.Name], hasTenants = class.Cost, hasTenants || len(class.Tenants) > 0
	}
	if len(costs) > 0 {
		in = flow.Classes(in, func(m message) string { return classOf(&f, m.ID).Name }, costs)
	}
	if !hasTenants {
		return in
	}
	return flow.FairBy(in, func(m message) string {
		tenants := classOf(&f, m.ID).Tenants
		if len(tenants) == 0 {
			return ""
		}
		i, within := chance.Choose(m.ID, "tenant", tenants, func(t *sim.Tenant) float64 { return t.Part })
		if tenants[i].Count == 1 {
			return tenants[i].Name
		}
		return fmt.Sprint(tenants[i].Name, " ", 1+int(within*float64(tenants[i].Count)))
	})
}

func retrying(stage sim.Stage) []flow.Option {
	options := []flow.Option{flow.Retry(stage.Retries, stage.Backoff), flow.OnError(flow.Skip)}
	if stage.MaxBackoff > 0 {
		options = append(options, flow.GrowBackoff(stage.MaxBackoff))
	}
	return options
}

// failures counts those of the messages that a stage is retrying.
type failures struct{ byDice sync.Map }

func (f *failures) attempt(stage sim.Stage, dice chance.Dice) error {
	if stage.Fails == 0 {
		return nil
	}
	stored, _ := f.byDice.LoadAndDelete(dice)
	before, _ := stored.(int)
	if !chance.Fails(dice, before, stage.Fails) {
		return nil
	} else if before < stage.Retries {
		f.byDice.Store(dice, before+1)
	}
	return errByChance
}
