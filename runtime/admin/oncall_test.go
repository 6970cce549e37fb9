package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/qos"
	"github.com/actord/actord/runtime"
	"github.com/actord/actord/runtime/flow"
)

// every emits the numbers from 0, one in each gap, to a sink of that name.
func every(gap time.Duration, name string, cost qos.Func, sink func(context.Context, int) error, opts ...flow.Option) *flow.Flow {
	f := flow.New(name, cost)
	flow.Sink(flow.Source(f, "ticks", func(ctx context.Context, out *flow.Emitter[int]) error {
		began := time.Now()
		for n := 0; ; n++ {
			due := began.Add(gap/2 + time.Duration(n)*gap)
			time.Sleep(time.Until(due))
			if err := out.EmitAt(ctx, n, due); err != nil {
				return err
			}
		}
	}), "a sink with a name that is too long for its box", sink, opts...)
	return f
}

func discard(context.Context, int) error { return nil }

// deployTroubles deploys a flow in each state, and returns what frees the one that is stuck.
func deployTroubles(t *testing.T, node *runtime.Node) (free func()) {
	const gap = 100 * time.Millisecond
	stuck, free := context.WithCancel(t.Context())
	failOdd := func(_ context.Context, n int) error { return map[bool]error{true: errors.New("<b>odd")}[n%2 == 1] }
	for _, f := range []*flow.Flow{
		every(gap, "no deadline", qos.Linear(1), discard),
		every(gap, "fine", qos.Deadline(time.Minute, 1), discard),
		every(gap, "half", qos.Deadline(time.Minute, 1), failOdd, flow.OnError(flow.Skip)),
		every(gap, "broken", qos.Linear(1), failOdd, flow.OnError(flow.Fail)),
		every(gap, "hung", qos.Deadline(gap, 1), func(context.Context, int) error { <-stuck.Done(); return nil }, flow.Server("app")),
	} {
		must(node.Deploy(t.Context(), f))
	}
	return free
}

func TestTroubleIsNeverHealth(t *testing.T) {
	virtually(t, func(t *testing.T) {
		node := startNode(t, runtime.WithServer("app", 1))
		h := New(t.Context(), node)
		defer deployTroubles(t, node)()
		time.Sleep(15 * time.Second)
		status, got := getJSON[Status](t, h, "/api/status"), map[string]string{}
		for _, health := range status.Health {
			if got[health.Flow] = fmt.Sprint(health.State, " ", health.Trouble); health.OnTime != nil {
				got[health.Flow] += fmt.Sprintf(" %.1f", *health.OnTime)
			}
		}
		for name, want := range map[string]string{
			"no deadline": "running false", "fine": "running false 1.0", "half": "losing true 0.5", "broken": "failed true", "hung": "stuck true",
		} {
			if got[name] != want {
				t.Errorf("%s is %q, want %q", name, got[name], want)
			}
		}
		for _, s := range status.Recent.Servers {
			if s.Name == "app" && s.Utilization < 0.99 {
				t.Errorf("a server whose worker is in one long call is %v busy", s.Utilization)
			}
		}
	})
}

func TestTheRateChartHasEachSecondAsItWas(t *testing.T) {
	virtually(t, func(t *testing.T) {
		for _, slot := range []time.Duration{50 * time.Millisecond, 20 * time.Second} {
			node := startNode(t, runtime.WithServer("app", 1), runtime.WithBurstControl(burst.Config{Slot: slot, Period: 60 * slot, Horizon: 20 * slot}))
			h, began := New(t.Context(), node).(*handler), time.Now()
			must(node.Deploy(t.Context(), every(100*time.Millisecond, "steady", qos.Linear(1), discard)))
			must(node.Deploy(t.Context(), every(10*time.Millisecond, "held", qos.Linear(1), func(context.Context, int) error {
				if time.Since(began) < 5*time.Second {
					time.Sleep(50 * time.Millisecond)
				}
				return nil
			}, flow.Server("app"), flow.Queue(4))))
			time.Sleep(10*time.Second + time.Millisecond)
			history := h.recorder.history()
			for i, steady := range history["steady"][:8] {
				held := history["held"][i]
				if steady.Offered == nil || *steady.Offered != 10 || steady.Admitted != 10 {
					t.Errorf("slots of %v, second %d: the steady flow has %+v", slot, i, steady)
				}
				if held.Offered == nil || math.Abs(*held.Offered-100) > 10 || i < 4 && held.Admitted > 30 {
					t.Errorf("slots of %v, second %d: the held flow has %+v", slot, i, held)
				}
			}
		}
	})
}

func TestOnCallInABrowser(t *testing.T) {
	browser, node := openBrowser(t), startNode(t, runtime.WithServer("app", 1), runtime.WithServer("unused", 1))
	var pictureFails atomic.Bool
	server := httptest.NewServer(New(t.Context(), node, WithPicture("map", func(w io.Writer) error {
		if pictureFails.Load() {
			return errors.New("no ink")
		}
		_, err := io.WriteString(w, `<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"><rect width="9" height="9"><title>a cell</title></rect></svg>`)
		return err
	})))
	defer server.Close()
	defer deployTroubles(t, node)()
	page := openPage(browser, t, server.URL)
	await := page.await

	await(`text("#state") === "not ready" && row("hung")[1] === "stuck" && row("half")[1] === "losing" && row("broken")[1] === "failed"`)
	await(`row("fine")[7] === "100%" && !row("no deadline")[7].includes("%") && all("#servers .hot").length === 1 && !text("#servers").includes("unused")`)
	await(`[2, 3].every((i) => all(".flow")[i].querySelector(".trouble")?.textContent.includes("<b>odd"))`)
	await(`all(".stage").every((stage) => [...stage.querySelectorAll("text")].every((t) => t.getBoundingClientRect().right <= stage.querySelector("rect").getBoundingClientRect().right))`)

	// A selection and the element under the pointer outlive refreshes, which go on.
	await(`window.link = all("#overview td button")[0], getSelection().selectAllChildren(link), window.then = text(".flow h2")`)
	await(`text(".flow h2") !== then && link.isConnected && String(getSelection()) === "no deadline"`)

	await(`all("#overview th button")[1].click(), all("#overview tbody tr").map((tr) => tr.dataset.key).slice(0, 3).join() === "broken,half,hung"`)
	await(`all("#filter")[0].focus(), true`)
	page.do(chromedp.KeyEvent("fine"))
	await(`all("#overview tbody tr").length === 1 && all(".flow:not([hidden])").length === 1`)

	await(`all("#overview td button")[0].focus(), true`)
	page.do(chromedp.KeyEvent(kb.Enter))
	await(`document.activeElement.matches(".flow:not([hidden]) > summary")`)
	await(`all(".flow:not([hidden]) .plot")[2].focus(), true`)
	page.do(chromedp.KeyEvent(kb.ArrowLeft))
	await(`/admitted \d/.test(text(".flow:not([hidden]) figure:last-child figcaption"))`)
	await(`all("#filter")[0].value = "", all("#filter")[0].dispatchEvent(new Event("input")), true`)

	await(`all(".picture .overlay rect")[0]?.dispatchEvent(new PointerEvent("pointerenter")), text(".picture .tip") === "a cell"`)
	await(`all(".picture button")[0].click(), all(".picture img")[0].width === 60`)

	page.do(chromedp.EmulateViewport(360, 700))
	await(`innerWidth === 360 && document.documentElement.scrollWidth <= 360 && row("half")[1] === "losing" && row("half")[2] > 0`)
	await(`all("figcaption").every((caption) => caption.scrollWidth <= caption.clientWidth)`)
	page.checkConsole()

	pictureFails.Store(true)
	await(`text(".picture .late").includes("no ink") && all(".picture img")[0].naturalWidth === 40`)
	await(`all("#pause")[0].click(), true`)
	await(`text("#banner").includes("Paused")`)
	server.Close()
	await(`text("#state") === "offline" && all(".picture img")[0].naturalWidth === 40`)
}
