package admin

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/runtime"
)

// openBrowser starts a headless Chromium that stays off the network.
func openBrowser(t *testing.T) context.Context {
	var path string
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path == "" {
			path, _ = exec.LookPath(name)
		}
	}
	if path == "" {
		t.Skip("no chromium on PATH, so the dashboard is not tested in a browser")
	}
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.WSURLReadTimeout(time.Minute), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}
	for _, name := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-dev-shm-usage",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx); err != nil { // it lives as long as the context that first uses it
		t.Fatal(err)
	}
	return ctx
}

type page struct {
	t       *testing.T
	browser context.Context
	// checkConsole fails the test if the page has complained so far.
	checkConsole func()
}

func openPage(browser context.Context, t *testing.T, url string) page {
	listening, stopListening := context.WithCancel(browser)
	var listener sync.WaitGroup
	var complaints []string
	messages := chromedp.Console(listening)
	listener.Go(func() {
		for message, err := range messages {
			if err == nil {
				complaints = append(complaints, message.String())
			}
		}
	})
	p := page{t, browser, func() {
		stopListening()
		if listener.Wait(); len(complaints) > 0 {
			t.Errorf("the page's console:\n%s", strings.Join(complaints, "\n"))
		}
	}}
	p.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url))
	return p
}

func (p page) do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.browser, actions...); err != nil {
		p.t.Fatal(err)
	}
}

// await takes JavaScript, which has text and all for a selector, and row for the cells of a flow in the table.
func (p page) await(condition string) {
	p.t.Helper()
	const helpers = `const all = (s) => [...document.querySelectorAll(s)], text = (s) => all(s)[0]?.textContent ?? "",
		row = (flow) => all("#overview tr[data-key='" + flow + "'] td").filter((td) => td.checkVisibility()).map((td) => td.textContent);`
	for began := time.Now(); time.Since(began) < time.Minute; {
		holds, err := chromedp.Run(p.browser, chromedp.Evaluate[bool](`{`+helpers+`Boolean((`+condition+`))}`))
		if err != nil {
			p.t.Fatalf("awaiting %s: %v", condition, err)
		} else if holds {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	shown, _ := chromedp.Run(p.browser, chromedp.Evaluate[string](`document.body.innerText`))
	p.t.Fatalf("it never held that %s, on this page:\n%s", condition, shown)
}

func TestDashboardInABrowser(t *testing.T) {
	const flowName, stageName = "<script>", `<img src=x onerror="window.broken=1">`
	browser := openBrowser(t)
	node := startNode(t, runtime.WithBurstControl(burst.Config{}))
	mux := http.NewServeMux()
	h := New(t.Context(), node, WithPicture("<b>map", func(w io.Writer) error {
		_, err := io.WriteString(w, `<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"><script>top.broken=1</script></svg>`)
		return err
	})).(*handler)
	mux.Handle("/debug/actord/", h)
	var nodeDied, stalled atomic.Bool
	mux.HandleFunc("/debug/actord/view/dashboard", func(w http.ResponseWriter, r *http.Request) {
		if !nodeDied.Load() {
			h.routes["view/dashboard"](w, r)
			return
		}
		from, to := h.recorder.window()
		to.report.Flows[0].Losses = []string{`node "<i>" died`}
		to.report.Flows[0].Checkpoint = &runtime.CheckpointReport{Number: 7, Age: time.Second, Stored: 2500, Records: 1, WaitingFor: "<u>"}
		to.report.Flows[0].Partitions = []runtime.PartitionReport{{Name: "near"}, {Name: "<s>", Lag: 1234}}
		if stalled.Load() {
			to.report.Flows[0].Stalled, to.report.Gone = "<q> is waiting for node b", []runtime.GoneNode{{Name: "b", Since: to.at}}
			to.report.Flows[0].Stages[1].Node, to.report.Flows[0].Stages[1].Awaits = "b", []string{"b"}
		}
		v := h.view()
		v.Status = h.status(from, to)
		serveJSON(w, v)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	must(node.Deploy(t.Context(), ticking(flowName, stageName, func() time.Duration { return 40 * time.Millisecond })))

	page := openPage(browser, t, server.URL+"/debug/actord")
	await := page.await

	await(`text("#state") === "1 flow in trouble" && text("#overview td.state") === "late"`)
	await(`text("#overview td") === "<script>" && text(".flow h2 .name") === "<script>" && text(".shares").includes("<script>")`)
	await(`all(".stage").length === 3 && all(".edge").length === 2 && text(".stage:last-of-type title").startsWith("<img src=x")`)
	await(`text(".verdict").includes("was spent") && text(".steps").includes("onerror") && all(".steps .work").length > 0`)
	await(`all(".plot[data-empty=''] canvas").length === 3 && text("figcaption").includes("late")`)
	await(`text(".picture h2") === "<b>map" && all(".picture img")[0].naturalWidth === 40`)
	await(`!window.broken && all("main script, main img").length === 1`)
	await(`performance.getEntriesByType("resource").every(({ name }) => name.startsWith(location.href))`)

	await(`all(".messages button").length > 1 && (all(".messages button")[1].click(), all(".messages button")[1].ariaPressed === "true")`)
	await(`all(".flow")[0].open = false, all("#overview td button")[0].click(), all(".flow")[0].open`)

	nodeDied.Store(true)
	await(`text("#overview .pill") === "lost a node" && text(".flow .trouble:last-child") === 'node "<i>" died'`)
	await(`text(".flow .trouble").includes("held up by stage <u>") && text(".checkpoint") === "Checkpoint 7 · 1 s old · 1 record in 2.5 kB"`)
	await(`text(".checkpoint td") === "<s>" && text(".checkpoint td.figure") === "1,234"`)

	stalled.Store(true)
	await(`text("#state") === "not ready" && text("#overview .pill") === "stalled" && text("#overview td.note") === "<q> is waiting for node b"`)
	await(`text(".lane.absent").startsWith("node b · gone since") && text(".stage.full").includes("waiting for node b") && text("#nodes .pill").startsWith("gone")`)

	page.do(chromedp.EmulateViewport(360, 700))
	await(`innerWidth === 360 && document.documentElement.scrollWidth <= 360`)
	page.checkConsole()

	server.Close()
	await(`text("#state") === "offline" && text("#overview td button") === "<script>"`)
}
