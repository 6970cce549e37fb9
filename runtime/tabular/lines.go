package tabular

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode undoes gzip, UTF-16 and a byte order mark, and refuses a spreadsheet. [NewReader] does that
// itself. This is for a caller that first looks at the text, to tell a table from other formats.
func Decode(src io.Reader) (io.Reader, error) {
	in := bufio.NewReader(src)
	magic, err := in.Peek(4)
	if bytes.HasPrefix(magic, []byte("\x1f\x8b")) {
		unzipped, zipErr := gzip.NewReader(in)
		if zipErr != nil {
			return nil, fmt.Errorf("the gzip data is damaged: %w", zipErr)
		}
		in = bufio.NewReader(unzipped)
		magic, err = in.Peek(4)
	}
	switch {
	case errors.Is(err, io.EOF):
		return bytes.NewReader(magic), nil
	case err != nil:
		return nil, explainRead(err)
	case string(magic) == "PK\x03\x04", string(magic) == "\xd0\xcf\x11\xe0":
		return nil, errors.New("this is a spreadsheet or a zip archive; save the table as CSV")
	case string(magic[:3]) == "\xef\xbb\xbf":
		_, err = in.Discard(3)
		return in, err
	case string(magic[:2]) == "\xff\xfe", magic[0] != 0 && magic[1] == 0 && magic[3] == 0:
		return transform.NewReader(in, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder()), nil
	case string(magic[:2]) == "\xfe\xff", magic[0] == 0 && magic[1] != 0 && magic[2] == 0:
		return transform.NewReader(in, unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder()), nil
	}
	return in, nil
}

func explainRead(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is cut short: %w", err)
	}
	return err
}

type line struct {
	number int
	text   string
}

// lineReader yields numbered lines, and takes back those read too soon.
type lineReader struct {
	scanner  *bufio.Scanner
	count    int
	afterCR  bool
	returned []line
}

func newLineReader(src io.Reader) *lineReader {
	r := &lineReader{scanner: bufio.NewScanner(src)}
	r.scanner.Buffer(make([]byte, 64<<10), maxLineBytes+2)
	r.scanner.Split(r.split)
	return r
}

// split ends a line at CR without waiting to see if LF follows, which on a
// live stream would hold the line back.
func (r *lineReader) split(data []byte, atEOF bool) (int, []byte, error) {
	start := 0
	if r.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	if n := bytes.IndexAny(data[start:], "\r\n"); n >= 0 {
		end := start + n
		r.afterCR = data[end] == '\r'
		return end + 1, data[start:end], nil
	}
	if atEOF && len(data) > start {
		return len(data), data[start:], nil
	}
	return 0, nil, nil
}

func (r *lineReader) next() (line, error) {
	if len(r.returned) > 0 {
		l := r.returned[0]
		r.returned = r.returned[1:]
		return l, nil
	}
	if !r.scanner.Scan() {
		switch err := r.scanner.Err(); {
		case err == nil:
			return line{}, io.EOF
		case errors.Is(err, bufio.ErrTooLong):
			return line{}, fmt.Errorf("line %d is longer than the limit of %d MiB", r.count+1, maxLineBytes>>20)
		default:
			return line{}, fmt.Errorf("after line %d: %w", r.count, explainRead(err))
		}
	}
	r.count++
	text := r.scanner.Text()
	if !utf8.ValidString(text) {
		text, _ = charmap.Windows1252.NewDecoder().String(text) // every byte decodes
	}
	return line{r.count, strings.TrimPrefix(text, "\ufeff")}, nil
}

func (r *lineReader) unread(lines []line) {
	r.returned = append(lines, r.returned...)
}

type quoting int

const (
	wellQuoted quoting = iota
	strayQuote         // a quote inside a quoted field was not doubled, and was kept as text
	openQuote          // the text ends inside a quoted field
)

// splitFields cuts a row into trimmed fields. It stands in for encoding/csv,
// where one unclosed quote takes all later rows with it.
func splitFields(text string, separator byte) ([]string, quoting) {
	padding := " \t"
	if separator == '\t' {
		padding = " "
	}
	fields := make([]string, 0, strings.Count(text, string(separator))+1)
	state := wellQuoted
	for {
		text = strings.TrimLeft(text, padding)
		if !strings.HasPrefix(text, `"`) {
			field, rest, more := strings.Cut(text, string(separator))
			fields = append(fields, strings.TrimSpace(field))
			if !more {
				return fields, state
			}
			text = rest
			continue
		}
		for end := 1; ; end++ {
			n := strings.IndexByte(text[end:], '"')
			if n < 0 {
				return fields, openQuote
			}
			end += n
			if strings.HasPrefix(text[end+1:], `"`) {
				end++
				continue
			}
			rest := strings.TrimLeft(text[end+1:], padding)
			if rest != "" && rest[0] != separator {
				state = strayQuote
				continue
			}
			fields = append(fields, strings.TrimSpace(strings.ReplaceAll(text[1:end], `""`, `"`)))
			if rest == "" {
				return fields, state
			}
			text = rest[1:]
			break
		}
	}
}

// quote returns a file's text as it should stand in a message: quoted, with
// control characters escaped, and cut short if it is long.
func quote(text string) string {
	const most = 60
	if utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*q…", most, text)
	}
	return fmt.Sprintf("%q", text)
}
