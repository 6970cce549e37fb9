// Package tabular reads CSV and TSV as people and spreadsheets save them, for
// sources that take users' files.
//
// The caller names the columns it wants, and the reader finds the rest out:
//
//   - gzip; UTF-8, UTF-16 or Windows-1252; LF, CRLF or CR;
//   - commas, semicolons, tabs or bars between fields, and quoted fields;
//   - the header, below any title rows, in any order, case and punctuation;
//   - blank rows, a row of units and repeats of the header, which it passes over;
//   - decimal points or commas, and thousands separators;
//   - the usual spellings of a time, a month or a quarter, and a date and a time in two columns.
//
// It does not guess. At a value with two readings, such as 01/02/2024 or
// 1,234, it reads ahead for one that shows which the file means, and fails if
// there is none.
//
// An error from [NewReader] or [Reader.Next] ends the file. An error from a
// [Row] concerns that row alone, and the caller decides whether to go on.
// Errors quote the file's text, so they are safe to print on a terminal.
//
// A line holds at most 1 MiB. Up to 100 lines may stand above the header, and a
// row with quoted line breaks may span as many. Reading ahead stops at 256 MiB.
package tabular

const (
	maxLineBytes      = 1 << 20
	maxTitleLines     = 100
	maxRowLines       = 100
	maxLookaheadBytes = 256 << 20
)
