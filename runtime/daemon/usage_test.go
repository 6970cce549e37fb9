package daemon

import (
	"bytes"
	"io"
	"strings"
	"testing"
)

func TestNoEmptyDocumentHidesTheRestOfAConfig(t *testing.T) {
	for _, text := range []string{"---\n---\na: 1\nb: 2", "# c\n---\n# c\n...\n---\na: 1\nb: 2\n---\n", "a: 1\n---\n---\nb: 2", "...\na: 1\nb: 2\n...", "%YAML 1.2\n---\n---\na: 1\nb: 2"} {
		if entries, _, err := parseConfig(text); err != nil || len(entries) != 2 {
			t.Errorf("%q: %v, %v", text, entries, err)
		}
	}
}

func TestABadValueOfAFlagIsWrongUsage(t *testing.T) {
	for _, flags := range []string{
		"--burst-slot 1ns", "--burst-period 1ms", "--burst-horizon 1ns", "--listen nonsense", "--listen 127.0.0.1:0 --fail-after 1ms",
		"--listen 127.0.0.1:0 --advertise x", "--listen 127.0.0.1:0 --node a/b",
	} {
		var log bytes.Buffer
		if status := Run(t.Context(), strings.Fields("serve --admin off "+flags), nil, WithOutput(io.Discard, &log)); status != 2 {
			t.Errorf("%s: the status is %d, with %q", flags, status, &log)
		}
	}
}
