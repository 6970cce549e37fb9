package admin

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime/flow"
)

// cutOff is a flow whose log cannot reach its server.
func cutOff(cause error) *flow.Flow {
	f := flow.New("cut off", qos.Linear(1))
	flow.Sink(flow.FromLog(f, "in", func(site flow.Site) flow.Log[int, int] {
		site.Trouble("reading", cause)
		return fake.NewLog[int]().Open(site)
	}), "out", discard)
	return f
}

func TestWhatIsBeingRetriedShowsInTheStatus(t *testing.T) {
	virtually(t, func(t *testing.T) {
		node := startNode(t)
		h := New(t.Context(), node)
		must(node.Deploy(t.Context(), cutOff(context.DeadlineExceeded)))
		time.Sleep(15 * time.Second)
		health := getJSON[Status](t, h, "/api/status").Health[0]
		if health.State != "in trouble" || !health.Trouble || !strings.Contains(health.Why, `stage "in": reading: context deadline exceeded`) {
			t.Errorf("its health is %+v", health)
		}
	})
}

func TestWhatIsBeingRetriedShowsInABrowserAsText(t *testing.T) {
	browser, node := openBrowser(t), startNode(t)
	server := httptest.NewServer(New(t.Context(), node))
	defer server.Close()
	must(node.Deploy(t.Context(), cutOff(errors.New("<b>refused</b>"))))
	openPage(browser, t, server.URL).await(`row("cut off")[1] === "in trouble" && text(".flow .trouble").includes("reading: <b>refused</b>")`)
}
