package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/actord/actord/"
)

// layers lists the library's packages from the bottom up. Each may import only
// those in earlier rows. Programs, and what only tests use, stand above them all.
var layers = [][]string{
	{"qos", "internal/model/waterfill", "internal/model/chance", "internal/model/fair", "internal/codec", "internal/wake", "internal/race", "internal/yamltoken"},
	{"feedback", "markovpredict", "internal/burstcontrol/ratelimit", "internal/graph", "internal/objective", "internal/backoff"},
	{"policies", "policies/smbs", "burst", "internal/engine/message"},
	{"internal/burstcontrol", "internal/plan", "internal/state", "internal/outlook"},
	{"internal/stats", "internal/state/window", "internal/cluster/placement", "internal/cluster/link"},
	{"internal/stats/traffic", "internal/partition"},
	{"internal/engine/breath", "internal/engine/group", "internal/protoactor", "internal/display/table", "runtime/tabular", "internal/inspect", "internal/disk", "internal/trouble"},
	{"internal/engine/watch", "internal/burstcontrol/gate", "internal/burstcontrol/history", "internal/display/chart", "internal/checkpoint"},
	{"internal/engine", "internal/cluster/membership", "internal/cluster/transport", "internal/cluster/certs"},
	{"internal/durable", "internal/cluster/election", "internal/checkpoint/bucket"},
	{"actors", "internal/telemetry"},
	{"runtime/flow", "runtime/sim", "internal/cluster"},
	{"runtime/connect/internal/remote", "internal/capture", "internal/planning"},
	{"runtime", "runtime/connect/file", "runtime/connect/kafka", "runtime/connect/nats", "runtime/connect/sql"},
	{"runtime/admin", "internal/scenario", "runtime/etcd", "runtime/s3", "runtime/flowtest"},
	{"runtime/daemon"},
}

// pureLayers is how many rows do no I/O, and know nothing of actors.
const pureLayers = 6

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, pkg) })
}

func under(pkg string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") })
}

// imports returns what each package of the module imports, tests aside.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir = root
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	byPackage := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		byPackage[strings.TrimPrefix(fields[0], module)] = fields[1:]
	}
	return byPackage
}

func TestPackagesKeepTheirLayers(t *testing.T) {
	all := imports(t)
	for _, pkg := range slices.Concat(layers...) {
		if _, exists := all[pkg]; !exists {
			t.Errorf("%s has a layer, but does not exist", pkg)
		}
	}
	for pkg, imported := range all {
		if under(pkg, "cmd", "examples", "integration", "internal/scenario/thesis", "internal/telemetry/otlptest", "internal/disk/disktest", "internal/fake", "runtime/connect/connecttest") {
			continue
		}
		layer := layerOf(pkg)
		if layer < 0 {
			t.Errorf("%s has no layer; give it one", pkg)
			continue
		}
		for _, path := range imported {
			if ours, ok := strings.CutPrefix(path, module); ok && (layerOf(ours) < 0 || layerOf(ours) >= layer) {
				t.Errorf("%s imports %s, which is not below it", pkg, ours)
			}
			if under(pkg, "internal/engine") && under(path, "github.com/asynkron", module+"internal/protoactor") {
				t.Errorf("%s is to know nothing of actors, but imports %s", pkg, path)
			}
			if layer < pureLayers && path != "net/netip" && under(path, "os", "net", "log", "syscall", "github.com/asynkron") {
				t.Errorf("%s is to be pure, but imports %s", pkg, path)
			}
			if pkg != "runtime/daemon" && under(path, "go.opentelemetry.io/otel/sdk", "go.opentelemetry.io/otel/exporters") {
				t.Errorf("%s imports %s; only the daemon chooses an SDK", pkg, path)
			}
		}
	}
}

func TestTheReadmesProgramLinksNoConnectorsLibrary(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"qos", module+"runtime", module+"runtime/flow").Output()
	if err != nil || !strings.Contains(string(linked), "protoactor") {
		t.Fatalf("%v: %s", err, linked)
	}
	for _, library := range []string{"franz-go", "nats-io", "jackc", "modernc.org", "go.etcd.io/etcd", "minio"} {
		if strings.Contains(string(linked), library) {
			t.Errorf("it links %s", library)
		}
	}
}
