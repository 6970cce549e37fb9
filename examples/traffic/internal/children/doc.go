// Package children runs copies of this program that cannot outlive it.
//
// A child's standard input is a pipe from its parent. However the parent ends,
// even by SIGKILL, the system closes the pipe, and the child stops.
package children
