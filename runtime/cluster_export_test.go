package runtime

// WithClusterOn is WithCluster on a network of the test's own.
var WithClusterOn = withCluster
