//go:build race

package race

// Enabled says that the detector is on.
const Enabled = true
