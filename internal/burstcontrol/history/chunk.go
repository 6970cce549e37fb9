package history

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	chunkSlots  = 256
	countsBytes = 4 * chunkSlots
	prefixBytes = 8 + 16
	keyBytes    = prefixBytes + 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type chunk struct {
	slot   time.Duration
	flow   string
	number int64
	counts [chunkSlots]float32
}

func emptyChunk(slot time.Duration, flow string, number int64) *chunk {
	c := &chunk{slot: slot, flow: flow, number: number}
	for i := range c.counts {
		c.counts[i] = float32(math.NaN())
	}
	return c
}

func (c *chunk) key() []byte {
	name := sha256.Sum256([]byte(c.flow))
	key := binary.BigEndian.AppendUint64(nil, uint64(c.slot))
	return binary.BigEndian.AppendUint64(append(key, name[:16]...), uint64(c.number))
}

func (c *chunk) value() []byte {
	value := make([]byte, 0, countsBytes+len(c.flow)+crc32.Size)
	for _, count := range c.counts {
		value = binary.BigEndian.AppendUint32(value, math.Float32bits(count))
	}
	return seal(c.key(), append(value, c.flow...))
}

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, body)
}

func seal(key, body []byte) []byte { return binary.BigEndian.AppendUint32(body, checksum(key, body)) }

// unseal returns the body of a value, which must have at least the given length.
func unseal(key, value []byte, least int) ([]byte, error) {
	if len(value) < least+crc32.Size {
		return nil, errors.New("a record has the wrong length")
	}
	body, sum := value[:len(value)-crc32.Size], value[len(value)-crc32.Size:]
	if checksum(key, body) != binary.BigEndian.Uint32(sum) {
		return nil, errors.New("a record fails its checksum")
	}
	return body, nil
}

func decodeChunk(key, value []byte) (*chunk, error) {
	if len(key) != keyBytes {
		return nil, errors.New("a key has the wrong length")
	}
	body, err := unseal(key, value, countsBytes)
	if err != nil {
		return nil, err
	}
	c := &chunk{slot: time.Duration(binary.BigEndian.Uint64(key)), flow: string(body[countsBytes:]), number: chunkNumber(key)}
	for i := range c.counts {
		c.counts[i] = math.Float32frombits(binary.BigEndian.Uint32(body[4*i:]))
	}
	return c, nil
}

func chunkNumber(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[prefixBytes:])) }

// extent is what the file holds of one flow.
type extent struct {
	chunks int
	newest time.Time
}

// index has each flow's extent, by the prefix of its keys.
type index map[string]extent

func (x index) add(c *chunk, key []byte) {
	e := x[string(key[:prefixBytes])]
	if start := time.Unix(0, c.number*chunkSlots*int64(c.slot)); start.After(e.newest) {
		e.newest = start
	}
	e.chunks++
	x[string(key[:prefixBytes])] = e
}

// stalest returns the prefix of the flow that has been silent longest.
func (x index) stalest() string {
	return slices.MinFunc(slices.Sorted(maps.Keys(x)), func(a, b string) int { return x[a].newest.Compare(x[b].newest) })
}
