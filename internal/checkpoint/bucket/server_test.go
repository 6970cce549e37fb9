package bucket_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/checkpoint/bucket"
)

// conditions is what a server makes of If-None-Match.
type conditions int

const (
	honours conditions = iota
	ignores
	rejects
	// races looks for the object, and writes it only later.
	races
)

// server is one bucket of S3, on loopback.
type server struct {
	conditions conditions
	// intercept may answer a request in the server's place.
	intercept func(s *server, w http.ResponseWriter, r *http.Request) (answered bool)

	mu       sync.Mutex
	objects  map[string][]byte
	requests map[string]int
	signer   string // the Authorization of the last request
}

// isolate leaves the test no credentials, and no way to ask any but its own servers for some.
func isolate(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", none)
	t.Setenv("AWS_CONFIG_FILE", none)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

// start gives the test keys, and returns the bucket.
func (s *server) start(t *testing.T) checkpoint.Bucket {
	isolate(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "actord")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	return s.listen(t)
}

func (s *server) listen(t *testing.T) checkpoint.Bucket {
	s.objects, s.requests = map[string][]byte{}, map[string]int{}
	b, err := bucket.Open("s3://state/shop?region=us-east-1&endpoint=" + serve(t, s.ServeHTTP))
	must(t, err)
	return b
}

func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	listening := httptest.NewServer(handler)
	t.Cleanup(listening.Close)
	return listening.URL
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)
}

func keyOf(r *http.Request) string {
	return strings.Trim(strings.TrimPrefix(r.URL.Path, "/state"), "/")
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	key, method := keyOf(r), r.Method
	if key == "" {
		method = "LIST"
	}
	s.requests[method]++
	s.signer = r.Header.Get("Authorization")
	if s.intercept != nil && s.intercept(s, w, r) {
		return
	}
	switch {
	case method == "LIST":
		s.list(w, r.URL.Query().Get("prefix"))
	case method == http.MethodPut:
		s.put(w, key, body, r.Header.Get("If-None-Match") == "*")
	case method == http.MethodDelete:
		delete(s.objects, key)
		w.WriteHeader(http.StatusNoContent)
	case s.objects[key] == nil:
		refuse(w, http.StatusNotFound, "NoSuchKey")
	default:
		s.get(w, key, len(s.objects[key]))
	}
}

func (s *server) list(w io.Writer, prefix string) {
	var contents strings.Builder
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if strings.HasPrefix(key, prefix) {
			contents.WriteString("<Contents><Key>" + key + "</Key></Contents>")
		}
	}
	_, _ = fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", &contents)
}

func (s *server) put(w http.ResponseWriter, key string, body []byte, conditional bool) {
	switch {
	case conditional && s.conditions == rejects:
		refuse(w, http.StatusNotImplemented, "NotImplemented")
		return
	case conditional && s.conditions != ignores && s.objects[key] != nil:
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
		return
	case conditional && s.conditions == races:
		s.mu.Unlock()
		time.Sleep(200 * time.Millisecond)
		s.mu.Lock()
	}
	s.objects[key] = body
	w.Header().Set("ETag", `"1"`)
}

// get breaks off after so many bytes.
func (s *server) get(w http.ResponseWriter, key string, sent int) {
	w.Header().Set("ETag", `"1"`)
	w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
	w.Header().Set("Content-Length", fmt.Sprint(len(s.objects[key])))
	_, _ = w.Write(s.objects[key][:sent])
}

// take returns the requests since the last call, and who signed the last.
func (s *server) take() (requests, signer string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(s.requests)
	return fmt.Sprint(s.requests), s.signer
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
