// Package inspect lets packages admin and daemon reach what package runtime does not export.
package inspect
