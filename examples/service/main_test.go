package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// TestMain lets the test binary be the client that compare starts.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "--client") {
		main()
		return
	}
	m.Run()
}

func TestCompareReportsBothServers(t *testing.T) {
	var out strings.Builder
	if err := compare(t.Context(), &out, 10*requestEvery); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`(?s)p99.*\nactord +10 .* ms.*\ngoroutines +10 .* ms`).MatchString(out.String()) {
		t.Errorf("it printed:\n%s", &out)
	}
}

func TestOverloadReportsEachCaller(t *testing.T) {
	var out strings.Builder
	if err := compareTiers(t.Context(), &out, 10*requestEvery); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`(?s)actord +gold, paying +4 .*\nsemaphore +free, greedy +32 `).MatchString(out.String()) {
		t.Errorf("it printed:\n%s", &out)
	}
}

func TestServersAgreeAndSurviveABadRequest(t *testing.T) {
	var prices []string
	for _, start := range []starter{onActord, onGoroutines} {
		quote, stop, err := start(t.Context(), new(atomic.Int64))
		if err != nil {
			t.Fatal(err)
		}
		bad, good := httptest.NewRecorder(), httptest.NewRecorder()
		quoting(quote)(bad, httptest.NewRequest(http.MethodGet, "/", nil))
		quoting(quote)(good, httptest.NewRequest(http.MethodGet, "/?item=tea", nil))
		if err := stop(); err != nil || bad.Code != http.StatusBadRequest || good.Code != http.StatusOK {
			t.Errorf("the answers were %d and %d, and stopping gave %v", bad.Code, good.Code, err)
		}
		prices = append(prices, good.Body.String())
	}
	if prices[0] != prices[1] {
		t.Errorf("the prices differ: %q", prices)
	}
}
