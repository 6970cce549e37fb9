package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
)

const (
	// maxFrame is the most bytes in a frame.
	maxFrame = 32 << 10
	// maxEntry is the most bytes in an entry's payload.
	maxEntry = 65 << 20
	// MaxControl is the most bytes in a control message.
	MaxControl = 1 << 30

	// version covers all that nodes say to each other: frames, control messages,
	// records, saved state and the hash of keys. In every version a frame starts
	// with it, a byte of flags and the sender, so that any release can name a peer
	// that it cannot understand, or answer it in its own version.
	version    = 5
	prefixSize = 2 + 16
	headerSize = prefixSize + 16 + 6*8
)

const (
	flagEcho   = 1 << iota // echo and held are set
	flagGap                // a frame after ack is missing
	flagAnswer             // reply at once
)

// A header starts every frame. Times are readings of each node's own clock.
type header struct {
	flags    byte
	from, to uuid.UUID
	epoch    uint64
	seq      uint64        // this frame's number; in one with no body, the next frame's
	ack      uint64        // every frame below this number has arrived
	sent     time.Duration // when this frame left
	echo     time.Duration // the sent of the latest frame that the sender has had
	held     time.Duration // how long ago it had that frame
}

func (h header) append(b []byte) []byte {
	b = append(b, version, h.flags)
	b = append(append(b, h.from[:]...), h.to[:]...)
	for _, word := range [...]uint64{h.epoch, h.seq, h.ack, uint64(h.sent), uint64(h.echo), uint64(h.held)} {
		b = binary.LittleEndian.AppendUint64(b, word)
	}
	return b
}

func parseHeader(frame []byte) (header, error) {
	if len(frame) > 0 && frame[0] != version {
		return header{}, fmt.Errorf("it speaks version %d of the protocol between nodes, and this node version %d; "+
			"run the same release of actord on both", frame[0], version)
	}
	if len(frame) < headerSize || len(frame) > maxFrame {
		return header{}, fmt.Errorf("a frame of %d bytes is outside %d to %d", len(frame), headerSize, maxFrame)
	}
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(frame[34+8*i:]) }
	return header{
		flags: frame[1], from: uuid.UUID(frame[2:18]), to: uuid.UUID(frame[18:34]),
		epoch: word(0), seq: word(1), ack: word(2),
		sent: time.Duration(word(3)), echo: time.Duration(word(4)), held: time.Duration(word(5)),
	}, nil
}

// From returns the incarnation that sent a frame of any version, or uuid.Nil.
func From(frame []byte) uuid.UUID {
	if len(frame) < prefixSize {
		return uuid.Nil
	}
	return uuid.UUID(frame[2:prefixSize])
}

var errMalformed = errors.New("malformed message")

// A reader takes a message apart. After running off the end it returns zeros,
// and sets err.
type reader struct {
	data []byte
	err  error
}

func (r *reader) more() bool { return len(r.data) > 0 }

func (r *reader) fail() { r.data, r.err = nil, errMalformed }

func (r *reader) uint() uint64 {
	v, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.data = r.data[n:]
	return v
}

func (r *reader) int() int64 {
	u := r.uint()
	return int64(u>>1) ^ -int64(u&1)
}

func (r *reader) bytes() []byte {
	n := r.uint()
	if n > uint64(len(r.data)) {
		r.fail()
		return nil
	}
	b := r.data[:n:n]
	r.data = r.data[n:]
	return b
}

func appendUints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
