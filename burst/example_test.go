package burst_test

import (
	"fmt"
	"log"
	"time"

	"github.com/actord/actord/burst"
)

func ExampleForecaster() {
	f, err := burst.NewForecaster(burst.Config{Slot: time.Hour, Horizon: 6 * time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	for hour := range 10*24 + 6 {
		if hour%24 >= 8 && hour%24 < 18 {
			f.Observe(900)
		} else {
			f.Observe(100)
		}
		f.Mine()
	}
	night, _ := f.Forecast(2)
	morning, _ := f.Forecast(3)
	fmt.Printf("every %v: %.0f at 07:00, %.0f at 08:00\n", f.Period(), night, morning)
	// Output: every 24h0m0s: 100 at 07:00, 900 at 08:00
}
