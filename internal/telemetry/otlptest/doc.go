// Package otlptest is an OTLP receiver on loopback, for tests.
package otlptest
