package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	flowsDir                = "flows"
	manifestName            = "manifest"
	segmentKind, outputKind = "segment", "output"
	partKind                = "part"
	claimKind, probeKind    = "claim", "probe"
	draftEnding             = ".new"
)

// Dir returns where a flow's checkpoints are in a data directory.
func Dir(dataDir, flow string) string {
	var name strings.Builder
	for _, b := range []byte(flow) {
		if b == '-' || b == '_' || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z' {
			name.WriteByte(b)
		} else {
			fmt.Fprintf(&name, "%%%02X", b)
		}
	}
	const longest = 200
	if name.Len() > longest {
		return filepath.Join(dataDir, flowsDir, fmt.Sprintf("%.100s%x", &name, sha256.Sum256([]byte(flow))))
	}
	return filepath.Join(dataDir, flowsDir, name.String())
}

// Version names a checkpoint.
type Version struct {
	// Epoch is 0 until the state is shared. From then on each start of the job has one of its own.
	Epoch  uint64 `json:"epoch,omitempty"`
	Number uint64 `json:"number"`
}

func (v Version) compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Epoch, other.Epoch), cmp.Compare(v.Number, other.Number))
}

func (v Version) manifest() string {
	if v.Epoch == 0 {
		return manifestName
	}
	return v.name(manifestName)
}

func (v Version) name(kind string) string { return fmt.Sprintf("%08d-%d.%s", v.Number, v.Epoch, kind) }

func (f File) name(kind string) string {
	if f.Part > 0 {
		return fmt.Sprintf("%08d-%d-%d-%d.%s", f.Number, f.Epoch, f.Writer, f.Part, partKind)
	}
	if f.Epoch == 0 {
		return fmt.Sprintf("%08d.%s", f.Number, kind)
	}
	return fmt.Sprintf("%08d-%d-%d.%s", f.Number, f.Epoch, f.Writer, kind)
}

// parseName returns no kind for a file that is not one of ours. That of a draft has its ending.
func parseName(name string) (v Version, kind string) {
	if name == manifestName {
		return v, name
	}
	numbers, kind, _ := strings.Cut(name, ".")
	whole, _, _ := strings.Cut(kind, ".")
	ours := []string{segmentKind, outputKind, partKind, manifestName, claimKind, probeKind}
	if !slices.Contains(ours, whole) || kind != whole && !strings.HasSuffix(kind, draftEnding) {
		return v, ""
	}
	parts := strings.Split(numbers+"-0", "-")
	number, numberErr := strconv.ParseUint(parts[0], 10, 63)
	epoch, epochErr := strconv.ParseUint(parts[1], 10, 63)
	if numberErr != nil || epochErr != nil || epoch == 0 && kind == manifestName {
		return v, ""
	}
	return Version{epoch, number}, kind
}
