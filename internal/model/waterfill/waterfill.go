// Package waterfill divides a server's workers among flows by their shares.
package waterfill

// Claim is one flow's part in a division.
type Claim struct {
	Share float64 // positive
	Limit float64 // the most workers it can use
	Got   float64 // set by Divide
}

// Divide gives each claim workers in proportion to its share. What a claim
// cannot use goes to the others, again by share.
func Divide(workers float64, claims []Claim) {
	for i := range claims {
		claims[i].Got = 0
	}
	for {
		left, shares := workers, 0.0
		for _, c := range claims {
			if c.Got == c.Limit {
				left -= c.Limit
			} else {
				shares += c.Share
			}
		}
		if shares == 0 {
			return
		}
		level, filled := left/shares, false
		for i := range claims {
			if c := &claims[i]; c.Got != c.Limit {
				c.Got = min(c.Share*level, c.Limit)
				filled = filled || c.Got == c.Limit
			}
		}
		if !filled {
			return
		}
	}
}
