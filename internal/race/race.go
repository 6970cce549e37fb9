// Package race tells whether the race detector is on. It makes code ten to fifty times slower.
package race

// Choose returns the second under the race detector. A package whose tests choose smaller
// sizes with it must be among those that .ci/run also tests without the detector.
func Choose[T any](usual, underDetector T) T {
	if Enabled {
		return underDetector
	}
	return usual
}
