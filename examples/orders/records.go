package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/actord/actord/runtime/connect/kafka"
)

// The other topics are named after that of the orders.
const customersTopic, rulesTopic = ".customers", ".rules"

// Order is the JSON of a record.
type Order struct {
	ID       string    `json:"id"`
	Customer string    `json:"customer"`
	Cents    int64     `json:"cents"`
	At       time.Time `json:"at"`
}

// Customer is the JSON of a record whose key is the ID. A record with no value removes the customer.
type Customer struct {
	ID     string `json:"-" cbor:"ID"`
	Region string `json:"region"`
}

// Rules is the JSON of a record. The latest counts.
type Rules struct {
	LargeCents int64 `json:"large_cents"`
}

// parse refuses a time in the future, which would make every order after it late.
func parse(_ context.Context, r kafka.Record) (o Order, err error) {
	switch err = json.Unmarshal(r.Value, &o); {
	case err != nil:
	case o.ID == "" || o.Customer == "":
		err = errors.New("it has no id, or no customer")
	case o.At.Year() < 2000 || time.Until(o.At) > lateness:
		err = fmt.Errorf("its time, %v, is before 2000 or in the future", o.At)
	}
	return o, err
}

func parseCustomer(_ context.Context, r kafka.Record) (c Customer, err error) {
	if c.ID = string(r.Key); len(r.Value) > 0 {
		err = json.Unmarshal(r.Value, &c)
	}
	return c, err
}

func parseRules(_ context.Context, r kafka.Record) (rules Rules, err error) {
	err = json.Unmarshal(r.Value, &rules)
	return rules, err
}
