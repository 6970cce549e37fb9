package main

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/actord/actord/runtime"
)

// serveTotals answers from the flow's own state, so it is up to date even while the database is stuck.
func serveTotals(ctx context.Context, listener net.Listener, node *runtime.Node) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /totals/{customer}", func(w http.ResponseWriter, r *http.Request) {
		switch total, found, err := runtime.Query[sum](r.Context(), node, "books", "totals", r.PathValue("customer")); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case !found:
			http.Error(w, "that customer has no orders", http.StatusNotFound)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(total) // the caller has gone
		}
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
