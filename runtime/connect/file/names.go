package file

import (
	"path/filepath"
	"strings"
)

// role is what a file's name says that it is to its log.
type role int

const (
	current  role = iota // app.log, which is being written
	rotation             // app.log.1, app.log-20270101.gz
	infixed              // app.1.log, app-2027-01-01.log; these could also be logs of their own
	relative             // app.log.tmp, app.log.gz, app.log.md5
)

// leastDate is the fewest digits of a date in a name, as in "202701". Fewer are more likely to number a worker.
const leastDate = 6

// logOf returns the name of the log that a file belongs to, which may be its own.
// Exists says whether a directory has a file of some name, and isRead whether that is also one of the source's logs.
func logOf(name string, exists, isRead func(string) bool) (string, role) {
	log, r := parentOf(name, exists, isRead)
	for child := name; log != child; {
		child = log
		log, _ = parentOf(child, exists, isRead)
	}
	return log, r
}

func parentOf(name string, exists, isRead func(string) bool) (string, role) {
	plain := withoutWrapping(name)
	if base, ok := cutStamp(plain, func(base string) bool { return hasExtension(base) || exists(base) }); ok {
		if strings.HasSuffix(name, ".tmp") {
			return base, relative
		}
		return base, rotation
	}
	if extension := filepath.Ext(plain); hasExtension(plain) {
		if stem, ok := cutStamp(strings.TrimSuffix(plain, extension), func(stem string) bool { return isRead(stem + extension) }); ok {
			return stem + extension, infixed
		}
	}
	for i := 1; i < len(plain); i++ {
		if isSeparator(plain[i]) && hasExtension(plain[:i]) && isRead(plain[:i]) {
			return plain[:i], relative
		}
	}
	if plain != name {
		return plain, relative
	}
	return name, current
}

// withoutWrapping drops what a name gets while its file is being copied or compressed.
func withoutWrapping(name string) string {
	plain := strings.TrimSuffix(strings.TrimSuffix(name, ".tmp"), ".gz")
	if plain == "" {
		return name
	}
	return plain
}

// cutStamp returns the shortest base that suits, of those which leave a stamp: "." and a number, or a separator and a date.
func cutStamp(name string, suits func(base string) bool) (string, bool) {
	from := len(strings.TrimRight(name, "0123456789.-_T"))
	for i := max(from, 1); i < len(name)-1; i++ {
		if !isSeparator(name[i]) || !isDigit(name[i+1]) {
			continue
		}
		digits := 0
		for _, c := range []byte(name[i:]) {
			if isDigit(c) {
				digits++
			}
		}
		isNumber := name[i] == '.' && digits == len(name)-i-1
		if (isNumber || digits >= leastDate) && suits(name[:i]) {
			return name[:i], true
		}
	}
	return "", false
}

// hasExtension reports whether a name ends in "." and letters.
func hasExtension(name string) bool {
	stem := strings.TrimRightFunc(name, func(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' })
	return len(stem) > 1 && len(stem) < len(name) && stem[len(stem)-1] == '.'
}

func isSeparator(c byte) bool { return c == '.' || c == '-' || c == '_' }
func isDigit(c byte) bool     { return '0' <= c && c <= '9' }
