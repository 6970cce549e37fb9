package graph

// Recovery is what a restart does to a stage, and what the stage waits for afterwards.
type Recovery struct {
	// FeedsTable says that a stage below waits until this source has loaded.
	FeedsTable bool
}
