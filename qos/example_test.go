package qos_test

import (
	"fmt"
	"time"

	"github.com/actord/actord/qos"
)

// Missing 20 ms costs 100, and sooner is still a little better on either side.
func Example() {
	cost := qos.Sum(qos.Deadline(20*time.Millisecond, 100), qos.Linear(50))
	fmt.Println(cost.Cost(10 * time.Millisecond))
	fmt.Println(cost.Cost(30 * time.Millisecond))
	fmt.Println(cost.Knee())
	// Output:
	// 0.5
	// 101.5
	// 20ms true
}

// The first 200 ms are free, and each second after them costs 10.
func ExampleCustom() {
	cost := qos.Custom(func(delay time.Duration) float64 {
		return 10 * max(delay-200*time.Millisecond, 0).Seconds()
	})
	knee, _ := cost.Knee()
	fmt.Println(cost.Cost(time.Second), knee.Round(time.Millisecond))
	// Output: 8 200ms
}

func ExampleFunc_Validate() {
	fmt.Println(qos.Sigmoid(10, time.Second, 0).Validate())
	// Output: qos.Sigmoid(10, 1s, 0s): the width must be above 0; for a sharp step use qos.Deadline
}
