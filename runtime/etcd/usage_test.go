package etcd

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/actord/actord/internal/cluster/election"
)

func TestUsageIsReadFromTheMetricsOfAnEndpointInEitherForm(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" {
			_, _ = fmt.Fprint(w, "# HELP etcd_server_quota_backend_bytes 1\netcd_server_quota_backend_bytes 2.147483648e+09\n",
				"etcd_mvcc_db_total_size_in_bytes 20480\netcd_mvcc_db_total_size_in_use_in_bytes 16384\n")
		}
	}))
	defer server.Close()
	for _, endpoint := range []string{server.URL + "/", strings.TrimPrefix(server.URL, "http://")} {
		if got, err := new(registry).scrape(t.Context(), endpoint); err != nil || got != (election.Usage{Size: 20480, Quota: 2 << 30}) {
			t.Errorf("%s gives %+v: %v", endpoint, got, err)
		}
	}
	if _, err := parseUsage(strings.NewReader("404 page not found")); err == nil {
		t.Error("a page that has no metrics is taken for some")
	}
}
