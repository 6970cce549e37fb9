// Package draw writes a traffic map as an SVG picture and as GeoJSON, and makes
// names from the input safe to show.
package draw
