// Package chart draws line and bar charts as SVG, all in one style.
package chart
