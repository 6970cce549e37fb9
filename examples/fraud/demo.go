package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

func demoPaymentID(i int) string { return fmt.Sprint("payment-", i) }

// publishDemo publishes n made-up payments, one a second up to now, unless there
// have been payments before. Most follow a login. Now and then a card is used
// from abroad, over and over, or a message is not a payment at all.
func publishDemo(ctx context.Context, b *broker, n int) error {
	stream, err := b.stream(ctx, payments)
	if err != nil || stream.CachedInfo().State.LastSeq > 0 {
		return err
	}
	random := rand.New(rand.NewPCG(1, 2))
	began := time.Now().Add(-time.Duration(n) * time.Second)
	send := func(subject string, value any) {
		if err == nil {
			err = b.publish(ctx, subject, value)
		}
	}
	for i, visit := 0, 0; i < n && err == nil; visit++ {
		e := Event{Account: fmt.Sprint("account-", random.IntN(5000)), Country: "NL"}
		count := 1 + random.IntN(3)
		if visit%200 == 50 {
			e.Country, count = "AQ", 8
			send(payments, "not a payment")
		} else {
			e.ID, e.At = fmt.Sprint("login-", visit), began.Add(time.Duration(i-1)*time.Second)
			send(logins, e)
		}
		for end := min(i+count, n); i < end; i++ {
			disorder := time.Duration(random.IntN(2000)-1000) * time.Millisecond
			e.ID, e.At, e.Cents = demoPaymentID(i), began.Add(time.Duration(i)*time.Second+disorder), 100+random.Int64N(9900)
			send(payments, e)
		}
	}
	return err
}
