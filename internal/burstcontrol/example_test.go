package burstcontrol_test

import (
	"fmt"
	"log"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/burstcontrol"
	"github.com/actord/actord/qos"
)

func ExampleController() {
	c, err := burstcontrol.NewController(burst.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for second := range int64(120) {
		n := 20
		switch {
		case second >= 80 && second < 85:
			n = 70
		case second >= 100 && second < 110:
			n = 300
		}
		out, err := c.Step(burstcontrol.Measurement{
			End:     time.Unix(second+1, 0),
			Servers: []burstcontrol.Server{{Name: "cpu", Workers: 1, Policy: "fifo"}},
			Flows: []burstcontrol.Flow{{
				Name: "orders", Cost: qos.Deadline(2*time.Second, 1), Offered: n,
				Stages: []burstcontrol.Stage{
					{Out: n},
					{Inputs: []int{0}, Server: "cpu", In: n, Busy: time.Duration(n) * 10 * time.Millisecond},
				},
			}},
		})
		if err != nil {
			log.Fatal(err)
		}
		for _, d := range out.Decisions {
			fmt.Println(d.Reason)
		}
	}
	// Output:
	// no reaction: load on cpu peaks at 70% and builds no backlog; orders is at 70/s against a forecast of 20/s
	// limit orders to 97/s: backlog on cpu would break the 2 s deadline of orders within 1 s; orders is at 300/s against a forecast of 20/s
	// limit lifted: there is room for all that is offered by orders
}
