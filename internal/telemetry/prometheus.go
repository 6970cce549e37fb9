package telemetry

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Handler serves the metrics to Prometheus, with those of Go and of the process.
func (o *Observer) Handler() http.Handler {
	c := collector{o, map[*Metric]*prometheus.Desc{}}
	node := prometheus.Labels{}
	if o.config.Node != "" {
		node["node"] = o.config.Node
	}
	for _, m := range catalogue {
		c.descriptions[m] = prometheus.NewDesc(m.prometheusName(), m.Help, m.labels, node)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(c, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// prometheusName is the name that the metric also gets by way of OTLP.
func (m *Metric) prometheusName() string {
	name := strings.ReplaceAll(m.Name, ".", "_")
	name += map[string]string{"s": "_seconds", "By": "_bytes", "1": "_ratio", messageRate: "_per_second"}[m.Unit]
	if m.kind == counterKind {
		name += "_total"
	}
	return name
}

type collector struct {
	observer     *Observer
	descriptions map[*Metric]*prometheus.Desc
}

// Describe says nothing, which leaves the registry to check each scrape instead.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	send := func(m prometheus.Metric, err error) {
		if err == nil { // the catalogue and valid leave no cause for one
			out <- m
		}
	}
	for _, p := range c.observer.accounts.points() {
		kind := prometheus.GaugeValue
		if p.metric.kind == counterKind {
			kind = prometheus.CounterValue
		}
		send(prometheus.NewConstMetric(c.descriptions[p.metric], kind, p.value, p.labels[:len(p.metric.labels)]...))
	}
	for _, h := range c.observer.accounts.histograms() {
		buckets, below := make(map[float64]uint64, len(bounds)), uint64(0)
		for i, bound := range bounds {
			below += h.Buckets[i]
			buckets[bound] = below
		}
		send(prometheus.NewConstHistogram(c.descriptions[h.Metric], h.Count, h.Sum, buckets, h.flow, h.stage))
	}
}
