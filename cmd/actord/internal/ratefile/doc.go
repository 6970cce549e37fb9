// Package ratefile reads a table of times and rates as an evenly spaced series.
//
// Rows may come in any order, repeat or be missing. Where a file can be read
// in two ways, the error or a note says so, and names the flag that settles it.
package ratefile
