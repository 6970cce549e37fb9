// Actord simulates, predicts and runs workloads in which each flow says what
// lateness costs. Run "actord --help", or read docs/commands.md.
package main
