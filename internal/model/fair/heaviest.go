package fair

import (
	"cmp"
	"slices"
	"strings"
)

const (
	counted = 64 // tenants at a time
	named   = 5
)

// Count is at least how many messages a tenant has brought.
type Count struct {
	Tenant   string
	Messages int64
}

// Heaviest finds the tenants that bring most, in fixed memory, by the method of Misra and Gries. A count is
// exact while there have been up to 64 tenants, and never short by more than a 64th of all messages. The zero value is ready.
type Heaviest struct{ counts map[string]*int64 }

// Note counts one message.
func (h *Heaviest) Note(tenant string) {
	switch count := h.counts[tenant]; {
	case count != nil:
		*count++
	case h.counts == nil:
		h.counts = map[string]*int64{}
		fallthrough
	case len(h.counts) < counted:
		h.counts[strings.Clone(tenant)] = new(int64(1)) // it may be part of a large value
	default:
		for other, count := range h.counts {
			if *count--; *count == 0 {
				delete(h.counts, other)
			}
		}
	}
}

// Top returns the heaviest few.
func (h *Heaviest) Top() []Count {
	var all []Count
	for tenant, count := range h.counts {
		all = append(all, Count{tenant, *count})
	}
	return Top(all)
}

// Top adds up the counts of each tenant, and returns the heaviest few.
func Top(counts []Count) (top []Count) {
	for _, c := range counts {
		if i := slices.IndexFunc(top, func(other Count) bool { return other.Tenant == c.Tenant }); i >= 0 {
			top[i].Messages += c.Messages
		} else {
			top = append(top, c)
		}
	}
	slices.SortFunc(top, func(a, b Count) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.Tenant, b.Tenant))
	})
	return top[:min(len(top), named)]
}
