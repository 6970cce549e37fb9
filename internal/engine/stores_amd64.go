//go:build gc && !race

package engine

// storesKeepOrder says that neither the processor nor the compiler reorders
// stores, so a plain one can publish those before it. Go's atomic store is a full
// fence here, and two of those a message cost as much as a trivial stage.
const storesKeepOrder = true
