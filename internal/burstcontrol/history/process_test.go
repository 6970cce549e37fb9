//go:build linux

package history

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/burstcontrol"
)

const (
	batchSlots = 100
	dirVar     = "HISTORY_TEST_DIR"
	sizeVar    = "HISTORY_TEST_FILE_SIZE"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(dirVar); dir != "" {
		fmt.Println(writeUntilStopped(dir))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// writeUntilStopped continues the history in dir, and prints how far it is saved.
func writeUntilStopped(dir string) error {
	if size, err := strconv.ParseUint(os.Getenv(sizeVar), 10, 64); err == nil {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: size}); err != nil {
			return err
		}
	}
	fmt.Println(0)
	next := int64(0)
	s, err := Open(dir, time.Second, func(r burstcontrol.Record) { next = r.Slot + 1 })
	for ; err == nil && next < burst.HistorySlots/2; next += batchSlots {
		s.maxJournal = 2 * batchSlots // so that every third save empties it
		if err = s.Save(records("a", next, next+batchSlots)); err == nil {
			fmt.Println(next + batchSlots)
		}
	}
	return err
}

func writer(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

func TestHistorySurvivesKill(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var dir string
	for round := range 24 {
		if round%3 == 0 { // so that some kills come while the file is being made
			dir = t.TempDir()
		}
		cmd := writer(t, dirVar+"="+dir)
		stdout, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		lines := bufio.NewScanner(stdout)
		lines.Scan()
		time.Sleep(time.Duration(random.IntN(1000<<(round%5))) * time.Microsecond)
		must(t, cmd.Process.Kill())
		saved := 0
		for lines.Scan() {
			saved, _ = strconv.Atoi(lines.Text())
		}
		_ = cmd.Wait() // it reports the kill

		got, err := load(dir, time.Second)
		must(t, err)
		if len(got) < saved || len(got)%batchSlots != 0 || !slices.Equal(got, records("a", 0, int64(len(got)))) {
			t.Fatalf("round %d: %d records are left of %d saved", round, len(got), saved)
		}
		if entries, _ := os.ReadDir(dir); len(entries) != 1 {
			t.Fatalf("round %d: the directory has %v", round, entries)
		}
	}
}

// A limit on the size of files stands in for a full disk.
func TestFullDiskIsReportedAndLosesNothing(t *testing.T) {
	for _, size := range []int{1000, 20 * os.Getpagesize()} {
		dir := t.TempDir()
		out, _ := writer(t, dirVar+"="+dir, fmt.Sprint(sizeVar, "=", size)).Output()
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		if len(lines) < 2 || !strings.Contains(lines[len(lines)-1], "the disk is full") {
			t.Fatalf("the writer said %q", out)
		}
		saved, err := strconv.ParseInt(lines[len(lines)-2], 10, 64)
		must(t, err)
		expectRecords(t, dir, time.Second, records("a", 0, saved))
	}
}
