package bucket_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/actord/actord/internal/checkpoint"
	"github.com/actord/actord/internal/fake"
	"github.com/actord/actord/internal/state"
	"github.com/actord/actord/internal/trouble"
)

func configOf(b checkpoint.Bucket) checkpoint.Config {
	return checkpoint.Config{Place: checkpoint.Place{Bucket: b}, Flow: "job", Trouble: func(error) {}}
}

// save takes a checkpoint that has one value, and releases the last.
func save(t *testing.T, s *checkpoint.Store, value string) {
	t.Helper()
	w := s.Segment(s.Number+1, 1)
	w.Add(1, append(binary.AppendUvarint([]byte{0, 0, 0}, uint64(len(value))), value...))
	must(t, w.Finish(nil))
	must(t, s.Publish(&checkpoint.Manifest{Flow: s.Flow, Lineage: s.Lineage, Version: w.Version, Segments: []checkpoint.File{w.File}}))
	s.Tidy()
}

// elected stands for etcd.
type elected struct{}

func (elected) String() string                       { return "its key" }
func (elected) Read(context.Context) ([]byte, error) { return nil, nil }
func (elected) Write(context.Context, []byte) error  { return nil }

func TestAServerThatCannotFenceIsRefusedUnlessEtcdDoes(t *testing.T) {
	for name, how := range map[string]conditions{"ignores": ignores, "rejects": rejects, "races": races} {
		t.Run(name, func(t *testing.T) {
			config := configOf((&server{conditions: how}).start(t))
			if _, err := checkpoint.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), "If-None-Match") || !strings.Contains(err.Error(), "--etcd") {
				t.Fatalf("got %v", err)
			}
			if left, err := config.Bucket.List(t.Context(), "flows/job"); len(left) > 0 || err != nil {
				t.Errorf("it left %v: %v", left, err)
			}
			config.Fence = elected{}
			s, err := checkpoint.Open(t.Context(), config)
			must(t, err)
			save(t, s, "value")
		})
	}
}

// TestWhatAStartAndACheckpointCost holds the figures in docs/nodes.md.
func TestWhatAStartAndACheckpointCost(t *testing.T) {
	server := &server{intercept: func(_ *server, _ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".manifest") && r.Header.Get("If-None-Match") != "*" {
			t.Errorf("%s is written on no condition", r.URL.Path)
		}
		return false
	}}
	s, err := checkpoint.Open(t.Context(), configOf(server.start(t)))
	must(t, err)
	if got, _ := server.take(); got != "map[DELETE:8 GET:10 LIST:3 PUT:18]" {
		t.Errorf("a start costs %s", got)
	}
	save(t, s, "first")
	server.take()
	save(t, s, "second")
	if got, _ := server.take(); got != "map[DELETE:2 LIST:1 PUT:2]" {
		t.Errorf("a checkpoint costs %s", got)
	}
}

func TestEveryRequestOutlastsAFailureAndSaysSo(t *testing.T) {
	failed := map[string]int{}
	server := &server{intercept: func(s *server, w http.ResponseWriter, r *http.Request) bool {
		kind := r.Method + filepath.Ext(r.URL.Path)
		failed[kind]++
		switch tries := failed[kind]; {
		case r.Method == http.MethodDelete:
			return false
		case tries == 1:
			refuse(w, http.StatusServiceUnavailable, "SlowDown")
		case tries == 2 && r.Method == http.MethodPut:
			refuse(w, http.StatusConflict, "ConditionalRequestConflict")
		case tries <= 3 && kind == "GET.segment": // the second break comes earlier than the first
			s.get(w, keyOf(r), len(s.objects[keyOf(r)])/tries)
		default:
			return false
		}
		return true
	}}
	var log fake.Transcript
	config := configOf(server.start(t))
	config.Troubles = trouble.NewBoard(slog.New(slog.NewTextHandler(&log, nil)))
	s, err := checkpoint.Open(t.Context(), config)
	must(t, err)
	var value strings.Builder
	for i := range 20_000 {
		fmt.Fprint(&value, i, " ")
	}
	save(t, s, value.String())

	s, err = checkpoint.Open(t.Context(), config)
	must(t, err)
	var got string
	must(t, s.Reader().Records(func(_ uint32, r *state.Raw, _ uint64) error {
		got = string(r.Value)
		return nil
	}))
	if got != value.String() || !strings.Contains(log.String(), "SlowDown") || len(config.Troubles.List()) > 0 {
		t.Errorf("it read %d of %d bytes, has the troubles %q, and logged:\n%s", len(got), value.Len(), config.Troubles.List(), log.String())
	}
}

func TestFilesThatCannotBeRemovedAreATrouble(t *testing.T) {
	config := configOf((&server{intercept: func(_ *server, w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodDelete {
			refuse(w, http.StatusForbidden, "AccessDenied")
		}
		return r.Method == http.MethodDelete
	}}).start(t))
	config.Troubles = trouble.NewBoard(slog.New(slog.DiscardHandler))
	s, err := checkpoint.Open(t.Context(), config)
	must(t, err)
	save(t, s, "value")
	if got := fmt.Sprint(config.Troubles.List()); !strings.Contains(got, "removing old checkpoints") || !strings.Contains(got, "AccessDenied") {
		t.Errorf("the troubles are %s", got)
	}
}

// TestARoleIsUsedWithACustomEndpoint points each way of finding a role at a server of its own.
func TestARoleIsUsedWithACustomEndpoint(t *testing.T) {
	expires := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	var broken atomic.Bool
	roles := serve(t, func(w http.ResponseWriter, r *http.Request) {
		answer := `{"Code": "Success", "AccessKeyId": "ROLE", "SecretAccessKey": "s", "Token": "t", "Expiration": "` + expires + `"}`
		switch {
		case broken.Load():
			w.WriteHeader(http.StatusInternalServerError)
		case r.Method == http.MethodPost:
			answer = `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleWithWebIdentityResult><Credentials>` +
				"<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>" + expires +
				"</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
		case r.Method == http.MethodPut, strings.HasSuffix(r.URL.Path, "security-credentials/"):
			answer = "name"
		}
		_, _ = fmt.Fprint(w, answer)
	})
	token := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(token, []byte("token"), 0o600))
	for name, env := range map[string]map[string]string{
		"pod identity": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": roles, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token},
		"web identity": {"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": "arn:aws:iam::1:role/r", "AWS_ENDPOINT_URL_STS": roles},
		"machine":      {"AWS_EC2_METADATA_DISABLED": "false"},
	} {
		t.Run(name, func(t *testing.T) {
			isolate(t)
			t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", roles)
			for variable, value := range env {
				t.Setenv(variable, value)
			}
			s3 := new(server)
			b := s3.listen(t)
			if name != "machine" { // which need not have a role
				broken.Store(true)
				_, err := b.List(t.Context(), "flows")
				broken.Store(false)
				if !errors.Is(err, checkpoint.ErrAway) || !strings.Contains(err.Error(), "the pod's role") {
					t.Errorf("while the role cannot be had, it gives %v", err)
				}
			}
			_, err := b.List(t.Context(), "flows")
			if _, signer := s3.take(); err != nil || !strings.Contains(signer, "Credential=ROLE/") {
				t.Errorf("it signed as %q: %v", signer, err)
			}
		})
	}
}

func TestWithNoCredentialsRequestsAreAnonymous(t *testing.T) {
	isolate(t)
	s3 := new(server)
	_, err := s3.listen(t).List(t.Context(), "flows")
	if _, signer := s3.take(); err != nil || signer != "" {
		t.Errorf("it signed as %q: %v", signer, err)
	}
}
