// Package gps reads GPS fixes from files, folders and live streams, and gives
// each a speed in km/h whatever the file had.
package gps
