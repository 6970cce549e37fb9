package plan

import (
	"hash/crc32"
	"strconv"
	"strings"
)

// A key belongs to one of 4,096 groups, by the top of its hash, whatever the
// number of replicas. So state can be kept by group, and dealt again.
const groupBits = 12

// Groups deals a stage's key groups to its replicas in runs, and the replicas to shards in turn.
type Groups struct{ Replicas, Shards int }

// Place returns the shard that has a key, and which of that shard's replicas.
func (g Groups) Place(hash uint64) (shard, replica int) {
	return g.PlaceGroup(GroupOf(hash))
}

// GroupOf returns the group of a key.
func GroupOf(hash uint64) int { return int(hash >> (64 - groupBits)) }

// HashIn returns a hash that is of a group.
func HashIn(group int) uint64 { return uint64(group) << (64 - groupBits) }

// FirstGroup returns a group that a shard has.
func (g Groups) FirstGroup(shard int) int { return (shard<<groupBits + g.Replicas - 1) / g.Replicas }

// PlaceGroup is Place for all the keys of a group.
func (g Groups) PlaceGroup(group int) (shard, replica int) {
	if replica = g.ReplicaOf(group); g.Shards <= 1 {
		return 0, replica
	}
	return replica % g.Shards, replica / g.Shards
}

// ReplicaOf returns the replica that has a group, counting over all shards.
func (g Groups) ReplicaOf(group int) int { return group * g.Replicas >> groupBits }

// ReplicasOf returns how many replicas a shard has.
func (g Groups) ReplicasOf(shard int) int {
	shards := max(g.Shards, 1)
	return (g.Replicas + shards - 1 - shard) / shards
}

// Overlap reports whether a shard has any group that a shard of another dealing has.
func (g Groups) Overlap(shard int, other Groups, otherShard int) bool {
	for group := range 1 << groupBits {
		if g.ReplicaOf(group)%max(g.Shards, 1) == shard && other.ReplicaOf(group)%max(other.Shards, 1) == otherShard {
			return true
		}
	}
	return false
}

// ReaderOf returns which of a log's readers has a partition. Names that differ only in their last number go to each in turn.
func ReaderOf(partition string, readers int) int {
	const digits = "0123456789"
	end := strings.LastIndexAny(partition, digits) + 1
	start := max(len(strings.TrimRight(partition[:end], digits)), end-9)
	number, _ := strconv.Atoi(partition[start:end])
	return int((uint64(crc32.ChecksumIEEE([]byte(partition[:start]+partition[end:]))) + uint64(number)) % uint64(max(readers, 1)))
}
