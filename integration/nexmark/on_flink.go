package main

import (
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strconv"
)

const flinkVersion = "2.2.0"

//go:embed all:flink
var flinkSources embed.FS

// flink is the queries, compiled beside Flink's jars.
type flink struct {
	tools, classPath string
	options          []string // of the JVM
}

// installFlink fetches what is missing into the user's cache, and compiles the queries in dir.
func installFlink(ctx context.Context, log io.Writer, dir string) (f flink, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return f, err
	}
	conda := func(name, needed string, args ...string) (string, error) {
		prefix := filepath.Join(cache, "actord-nexmark", name)
		if _, err := os.Stat(filepath.Join(prefix, needed)); err != nil {
			fmt.Fprintln(log, "installing", name, "from conda-forge in", prefix)
			args = append([]string{"create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge"}, args...)
			if out, err := exec.CommandContext(ctx, "micromamba", args...).CombinedOutput(); err != nil {
				return "", fmt.Errorf("installing %s needs micromamba: %w\n%s", name, err, out)
			}
		}
		return filepath.Join(prefix, needed), nil
	}
	jars, err := conda("flink-"+flinkVersion, "pyflink/lib", "--no-deps", "apache-flink-libraries="+flinkVersion)
	if err != nil {
		return f, err
	}
	compiler, err := exec.LookPath("javac")
	if err != nil {
		if compiler, err = conda("openjdk-17", "bin/javac", "openjdk=17"); err != nil {
			return f, err
		}
	}
	if err := os.CopyFS(dir, flinkSources); err != nil {
		return f, err
	}
	classes := filepath.Join(dir, "flink")
	f = flink{tools: filepath.Dir(compiler), classPath: classes + string(os.PathListSeparator) + filepath.Join(jars, "*")}
	sources, _ := fs.Glob(flinkSources, "flink/*.java") // the pattern is well formed
	compile := exec.CommandContext(ctx, compiler, append([]string{"-nowarn", "-proc:none", "-cp", f.classPath}, sources...)...)
	compile.Dir = dir
	if out, err := compile.CombinedOutput(); err != nil {
		return f, fmt.Errorf("compiling the queries for Flink needs JDK 17 or later: %w\n%s", err, out)
	}
	return f, nil
}

func (f flink) command(ctx context.Context, r run) *exec.Cmd {
	// The parallel collector has the highest throughput. Beside an urgent query, G1's shorter pauses matter more.
	collector := "-XX:+UseParallelGC"
	if r.Query == mixed {
		collector = "-XX:+UseG1GC"
	}
	args := f.options
	if args == nil {
		args = []string{collector, "-XX:InitialRAMPercentage=15", "-XX:MaxRAMPercentage=50"}
	}
	args = append(args[:len(args):len(args)], "-Duser.timezone=UTC", "-Djava.io.tmpdir="+filepath.Dir(r.Dir), "-cp", f.classPath, "Nexmark", r.File, r.Dir)
	for _, number := range []int{r.Events, r.Query, int(r.Interval.Milliseconds()), goruntime.GOMAXPROCS(0), warmEvents, urgentRate} {
		args = append(args, strconv.Itoa(number))
	}
	return exec.CommandContext(ctx, filepath.Join(f.tools, "java"), args...)
}
