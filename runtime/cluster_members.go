package runtime

import (
	"context"
	"fmt"
	"time"
)

// Addr returns the address by which other nodes join this one, or "" outside a cluster.
func (n *Node) Addr() string {
	if n.cluster == nil {
		return ""
	}
	return n.cluster.Addr()
}

// Member is a live node of a cluster. The figures of its link are as this node
// sees them, and zero for this node itself.
type Member struct {
	Name    string  `json:"name"`
	Addr    string  `json:"addr"`
	Self    bool    `json:"self,omitempty"`
	Leaving bool    `json:"leaving,omitempty"`
	Load    float64 `json:"load"` // how busy its busiest server has lately been, from 0 to 1

	RoundTrip time.Duration `json:"round_trip_ns"`
	// Silence is the time since frames last passed both ways. On a healthy link
	// it stays under a second.
	Silence       time.Duration `json:"silence_ns"`
	BytesSent     int64         `json:"bytes_sent"`
	BytesReceived int64         `json:"bytes_received"`
	FramesResent  int64         `json:"frames_resent"`
}

// GoneNode is a node that was a member.
type GoneNode struct {
	Name  string    `json:"name"`
	Since time.Time `json:"since"` // when it was last heard
	// Left says that it shut down. Otherwise it has died, or is cut off.
	Left bool `json:"left,omitempty"`
}

// Members returns the live nodes of the cluster by name, this one among them.
// Outside a cluster there are none.
func (n *Node) Members() (members []Member) {
	if n.cluster == nil {
		return nil
	}
	for _, m := range n.cluster.Members() {
		members = append(members, Member{
			Name: m.Name, Addr: m.Addr, Self: m.Self, Leaving: m.Leaving, Load: m.Load,
			RoundTrip: m.Link.RoundTrip, Silence: m.Link.Silence,
			BytesSent: int64(m.Link.Sent), BytesReceived: int64(m.Link.Received), FramesResent: int64(m.Link.Resent),
		})
	}
	return members
}

// AwaitMembers waits until the cluster has count nodes: this one, and others
// that have registered all the named flows. Call it before deploying a flow
// that is to be spread over them.
func (n *Node) AwaitMembers(ctx context.Context, count int, flows ...string) error {
	if n.cluster != nil {
		return n.cluster.AwaitMembers(ctx, count, flows...)
	}
	if count > 1 {
		return fmt.Errorf("waiting for %d nodes, but this node is in no cluster; add runtime.WithCluster", count)
	}
	return nil
}
