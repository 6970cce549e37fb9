package etcd

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/actord/actord/internal/cluster/election"
)

// Usage asks for etcd's status. That has the quota only from version 3.6, and may be for root alone, so it falls back on the metrics.
func (r *registry) Usage(ctx context.Context) (usage election.Usage, err error) {
	err = r.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
		status, err := pb.NewMaintenanceClient(client.ActiveConnection()).Status(ctx, new(pb.StatusRequest))
		usage = election.Usage{Size: status.GetDbSize(), Quota: status.GetDbSizeQuota()}
		return err
	})
	for i := 0; usage.Quota <= 0 && i < len(r.Endpoints); i++ {
		usage, err = r.scrape(ctx, r.Endpoints[i])
	}
	return usage, err
}

func (r *registry) scrape(ctx context.Context, endpoint string) (election.Usage, error) {
	switch {
	case strings.Contains(endpoint, "://"):
	case r.TLS != nil:
		endpoint = "https://" + endpoint
	default:
		endpoint = "http://" + endpoint
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(endpoint, "/")+"/metrics", nil)
	if err != nil {
		return election.Usage{}, err
	}
	transport := &http.Transport{TLSClientConfig: r.TLS.Clone(), DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return election.Usage{}, err
	}
	defer func() { _ = response.Body.Close() }()
	const longest = 16 << 20
	return parseUsage(io.LimitReader(response.Body, longest))
}

// parseUsage reads metrics in Prometheus's text format.
func parseUsage(metrics io.Reader) (usage election.Usage, _ error) {
	wanted := map[string]*int64{"etcd_mvcc_db_total_size_in_bytes": &usage.Size, "etcd_server_quota_backend_bytes": &usage.Quota}
	for lines := bufio.NewScanner(metrics); lines.Scan(); {
		name, text, _ := strings.Cut(lines.Text(), " ")
		if value, err := strconv.ParseFloat(text, 64); err == nil && wanted[name] != nil {
			*wanted[name] = int64(value)
		}
	}
	if usage.Size <= 0 || usage.Quota <= 0 {
		return election.Usage{}, errors.New("its metrics lack its size or its quota")
	}
	return usage, nil
}
