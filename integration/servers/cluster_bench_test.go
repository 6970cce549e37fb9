//go:build unix

package servers_test

import (
	"context"
	"fmt"
	"log/slog"
	goruntime "runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/etcd"
	"github.com/actord/actord/runtime/flow"
	"github.com/actord/actord/runtime/s3"
)

// BenchmarkNodes measures what a cluster costs by its size. All its nodes are in this process, and each has
// a partition and a replica, with just enough input that every key changes in each checkpoint.
func BenchmarkNodes(b *testing.B) {
	needServers(b)
	b.Setenv("AWS_ACCESS_KEY_ID", "actord")
	b.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	for _, size := range []int{2, 4, 8, 16, 32} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			idle, log := memoryInUse(), fake.NewLog[string]()
			nodes, job := startNodes(b, size, log)
			second := func() {
				for key := range 8 * size {
					log.Append(fmt.Sprint(key%size), fmt.Sprint(key))
				}
				time.Sleep(time.Second)
			}
			eventually(b, "all nodes have work", func() bool {
				second()
				replicas := 0
				for _, s := range job.Report().Stages {
					replicas += min(s.Replicas, 1) * strings.Count(s.Name, "count")
				}
				return replicas == size
			})
			second()
			cpu, sent, took := cpuUsed(), bytesSent(nodes[1]), time.Duration(0)
			for b.Loop() {
				second()
				took += job.Report().Checkpoint.Took
			}
			seconds := b.Elapsed().Seconds()
			b.ReportMetric((cpuUsed()-cpu).Seconds()*1000/seconds/float64(size), "CPU-ms/s/node")
			b.ReportMetric(float64(bytesSent(nodes[1])-sent)/1000/seconds, "kB/s/node")
			b.ReportMetric(float64(memoryInUse()-idle)/1e6/float64(size), "MB/node")
			b.ReportMetric(took.Seconds()*1000/float64(b.N), "ms/checkpoint")
		})
	}
}

// startNodes also returns the owner's job.
func startNodes(b *testing.B, size int, log *fake.Log[string]) (nodes []*runtime.Node, owned *runtime.Job) {
	name := unique()
	store := s3.WithCheckpoints(fmt.Sprintf("s3://%s/%s?endpoint=http://%s", makeBucket(b), name, address(7)))
	for i := range size {
		f := flow.New(name, qos.Linear(1), flow.Durable(), flow.Spread())
		collect(flow.Process(flow.KeyBy(flow.FromLog(f, "in", log.Open, flow.Divisible()), strings.Clone), "count",
			func(_ context.Context, word string, n *int, _ string, emit func(string)) error {
				*n++
				emit(word)
				return nil
			}, flow.Parallel(size)), strings.Clone)
		node := must(runtime.Start(b.Context(), runtime.WithCluster(runtime.ClusterConfig{Node: fmt.Sprint(i)}), store,
			etcd.WithElections(etcd.Config{Endpoints: []string{address(5)}, Prefix: name}), runtime.WithLogger(slog.New(slog.DiscardHandler))))
		b.Cleanup(func() { _ = node.Shutdown(b.Context()) })
		if job := must(node.Deploy(b.Context(), f)); i == 0 {
			owned = job
		}
		nodes = append(nodes, node)
	}
	return nodes, owned
}

func bytesSent(node *runtime.Node) (total int64) {
	for _, m := range node.Members() {
		total += m.BytesSent
	}
	return total
}

func cpuUsed() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func memoryInUse() int64 {
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}
