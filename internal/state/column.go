package state

// ID names an entry of a [Pool] or a [Table]. They count from 1, so the zero ID is none.
type ID int32

const (
	chunkBits = 9
	chunkSize = 1 << chunkBits
)

// Column holds a T for each ID. It grows in chunks, so growing never copies
// much, and takes no memory for chunks that were never written. The zero Column is empty.
type Column[T any] struct{ chunks [][]T }

// At returns the place of an ID's value, which is valid until At is given a higher ID.
func (c *Column[T]) At(id ID) *T {
	if i, j := int(id>>chunkBits), int(id%chunkSize); i < len(c.chunks) && j < len(c.chunks[i]) {
		return &c.chunks[i][j]
	}
	return c.grow(id)
}

// Get returns an ID's value, without making a place for it.
func (c *Column[T]) Get(id ID) (value T) {
	if i, j := int(id>>chunkBits), int(id%chunkSize); i < len(c.chunks) && j < len(c.chunks[i]) {
		return c.chunks[i][j]
	}
	return value
}

// Take is Get, and leaves the zero value.
func (c *Column[T]) Take(id ID) (value T) {
	if i, j := int(id>>chunkBits), int(id%chunkSize); i < len(c.chunks) && j < len(c.chunks[i]) {
		value, c.chunks[i][j] = c.chunks[i][j], value
	}
	return value
}

func (c *Column[T]) grow(id ID) *T {
	i, j := int(id>>chunkBits), int(id%chunkSize)
	for len(c.chunks) <= i {
		c.chunks = append(c.chunks, nil)
	}
	size := chunkSize
	if i == 0 { // most columns stay short
		size = min(2*j+2, chunkSize)
	}
	c.chunks[i] = append(make([]T, 0, size), c.chunks[i]...)[:size]
	return &c.chunks[i][j]
}

// clear zeroes the values, and keeps their memory.
func (c *Column[T]) clear() {
	for _, chunk := range c.chunks {
		clear(chunk)
	}
}
