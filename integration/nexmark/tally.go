package main

import (
	"hash/crc32"
	"unsafe"
)

// Tally sums up a table, whatever the order in which its rows came, or were taken back. Tally.java does the same.
type Tally struct {
	Rows int64 `json:"rows"`
	Sum  int64 `json:"sum"`
}

// add counts a row so many times, or with -1 takes it back.
func (t *Tally) add(times int64, r row) { t.Rows, t.Sum = t.Rows+times, t.Sum+times*int64(r) }

// row is a hash of the columns so far.
type row uint64

func numbers(columns ...int64) row { return row(1).numbers(columns...) }

func (r row) numbers(columns ...int64) row {
	for _, column := range columns {
		r = (r ^ row(column)) * 0x9e3779b97f4a7c15
		r ^= r >> 32
	}
	return r
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (r row) texts(columns ...string) row {
	for _, column := range columns {
		r = r.numbers(int64(crc32.Checksum(unsafe.Slice(unsafe.StringData(column), len(column)), castagnoli)))
	}
	return r
}

func (b Bid) row() row {
	return numbers(b.Auction, b.Bidder, b.Price, b.At).texts(b.Channel, b.URL, b.Extra)
}

func (a Auction) after(r row) row {
	return r.numbers(a.At, a.Expires, a.Seller, a.Category, a.InitialBid, a.Reserve).texts(a.Item, a.Description, a.Extra)
}

func (t Tally) plus(other Tally) Tally { return Tally{t.Rows + other.Rows, t.Sum + other.Sum} }
