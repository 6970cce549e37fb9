// Package grid is the traffic map as data: cells and their speeds, the jams
// they add up to, and incidents.
package grid
