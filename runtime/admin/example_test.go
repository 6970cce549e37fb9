package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/admin"
)

func ExampleNew() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	node, err := runtime.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}

	mux := http.NewServeMux()
	mux.Handle("/debug/actord/", admin.New(ctx, node))

	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/debug/actord/readyz", nil))
	fmt.Print(answer.Code, " ", answer.Body)

	if err := node.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: 200 ready
}
