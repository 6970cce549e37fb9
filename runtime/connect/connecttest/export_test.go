package connecttest

import "time"

// SetPatience is for a process that runs one check.
func SetPatience(d time.Duration) { patience = d }
