// Package project holds tests of the repository as a whole: that its packages keep their
// layers and their public API, and that its manual's code compiles and its links lead somewhere.
package project
