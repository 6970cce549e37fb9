// Package runtime runs flows, spending the CPU where it saves most cost.
//
// [Run] runs flows until their sources end. A long-lived program calls [Start]
// for a [Node], deploys and drains a [Job] whenever it likes, and ends with
// [Node.Shutdown]. Either way a [Report] accounts for every message.
//
// The package sets no globals, prints nothing, and opens no port or named file
// unless an option says to. A node runs under testing/synctest, so flows can be
// tested in virtual time.
package runtime
