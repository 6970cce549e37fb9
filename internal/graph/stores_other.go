//go:build !amd64 || !gc || race

package graph

const storesKeepOrder = false
