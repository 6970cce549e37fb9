package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"os"
	"unsafe"
)

// Both engines load the events from one file. Each is a byte for its kind, and then its fields in order,
// as Java's DataInput reads them: numbers in 8 bytes, and texts after a length in 2.

func (e Event) fields() (kind byte, numbers []*int64, texts []*string) {
	switch p, a, b := e.Person, e.Auction, e.Bid; {
	case p != nil:
		return 0, []*int64{&p.ID, &p.At}, []*string{&p.Name, &p.Email, &p.Card, &p.City, &p.State, &p.Extra}
	case a != nil:
		return 1, []*int64{&a.ID, &a.At, &a.Expires, &a.Seller, &a.Category, &a.InitialBid, &a.Reserve}, []*string{&a.Item, &a.Description, &a.Extra}
	default:
		return 2, []*int64{&b.Number, &b.At, &b.Auction, &b.Bidder, &b.Price}, []*string{&b.Channel, &b.URL, &b.Extra}
	}
}

func writeEvents(path string, seed uint64, n int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	generate(seed, n, func(e Event) {
		kind, numbers, texts := e.fields()
		b := append(w.AvailableBuffer(), kind)
		for _, number := range numbers {
			b = binary.BigEndian.AppendUint64(b, uint64(*number))
		}
		for _, text := range texts {
			b = append(binary.BigEndian.AppendUint16(b, uint16(len(*text))), *text...)
		}
		_, _ = w.Write(b) // Flush reports it
	})
	return errors.Join(w.Flush(), file.Close())
}

// readEvents trusts the file, which this program has just written.
func readEvents(path string, n int) ([]Event, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	events, bids := make([]Event, n), make([]Bid, n)
	for i := range events {
		switch e := &events[i]; data[0] {
		case 0:
			e.Person = new(Person)
		case 1:
			e.Auction = new(Auction)
		default:
			e.Bid = &bids[i]
		}
		_, numbers, texts := events[i].fields()
		data = data[1:]
		for _, number := range numbers {
			*number, data = int64(binary.BigEndian.Uint64(data)), data[8:]
		}
		for _, text := range texts {
			length := int(binary.BigEndian.Uint16(data))
			*text, data = unsafe.String(&data[2], length), data[2+length:]
		}
	}
	return events, nil
}
