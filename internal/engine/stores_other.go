//go:build !amd64 || !gc || race

package engine

const storesKeepOrder = false
