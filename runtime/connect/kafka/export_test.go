package kafka

import (
	"time"

	"github.com/actord/actord/runtime/flow"
)

// RefreshingAfter returns a Committer that stores its marker again once that is so old.
func (c Config) RefreshingAfter(age time.Duration) func(flow.Site) flow.Committer[Record] {
	return func(site flow.Site) flow.Committer[Record] {
		s := c.Committer(site).(*sink)
		s.refreshAfter = age
		return s
	}
}
