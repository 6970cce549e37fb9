package plan

// A key belongs to one of 4,096 groups, by the top of its hash, whatever the
// number of replicas. So state can be kept by group, and dealt again.
const groupBits = 12

// Groups deals a stage's key groups to its replicas in runs, and the replicas to shards in turn.
type Groups struct{ Replicas, Shards int }

// Place returns the shard that has a key, and which of that shard's replicas.
func (g Groups) Place(hash uint64) (shard, replica int) {
	if replica = g.ReplicaOf(int(hash >> (64 - groupBits))); g.Shards <= 1 {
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
