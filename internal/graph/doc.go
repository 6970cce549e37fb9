// Package graph says what a flow is, and whether it is valid.
//
// Package flow builds a [Graph], package plan decides how it will run, and
// package engine runs it. Nothing here touches a value.
package graph
