package service

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/klog/v2"

	"github.com/plimsoll-io/plimsoll/shared/pki"
)

func testRuntime(o options) *Runtime { return newRuntime("test", o, slog.New(slog.DiscardHandler)) }

func expectPage(t *testing.T, rt *Runtime, path string, status int, text string) {
	t.Helper()
	reply := httptest.NewRecorder()
	rt.opsServer().Handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, http.NoBody))
	if reply.Code != status || !strings.Contains(reply.Body.String(), text) {
		t.Errorf("%s gave %d %q, want %d with %q", path, reply.Code, reply.Body, status, text)
	}
}

func TestCommandLine(t *testing.T) {
	spec := Spec{Name: "test", Summary: "Tests.", Run: func(context.Context, *Runtime) error {
		klog.Info("from a library")
		return errors.New("no luck")
	}}
	for _, test := range []struct {
		args string
		code int
		want string
	}{
		{"--help", 0, "Tests.\n\nUsage:\n  plimsoll-test [flags]"},
		{"--version", 0, "plimsoll-test devel\n"},
		{"--nope", 2, "plimsoll-test: unknown flag: --nope\n"},
		{"extra", 2, `unexpected argument "extra"`},
		{"--log-level=loud", 2, `invalid argument "loud" for "--log-level"`},
		{"--log-format=xml", 2, `--log-format must be json or text, not "xml"`},
		{"--namespace=", 2, `--namespace: "" is not a namespace name`},
		{"--ops-addr=nonsense", 1, `"error":"--ops-addr: listen tcp: address nonsense: missing port in address"`},
		{"--ops-addr=127.0.0.1:0", 1, `"msg":"from a library","service":"test"`},
		{"--ops-addr=127.0.0.1:0 --log-format=text", 1, `msg="plimsoll-test failed" service=test error="no luck"`},
	} {
		var out bytes.Buffer
		if code := execute(spec, strings.Fields(test.args), nil, nil, &out, &out); code != test.code || !strings.Contains(out.String(), test.want) {
			t.Errorf("%s: exit %d with\n%s\nwant exit %d with %q", test.args, code, &out, test.code, test.want)
		}
	}
}

func TestASupervisedServiceStopsWhenItsInputCloses(t *testing.T) {
	stdin, lifeline := io.Pipe()
	spec := Spec{Name: "test", Run: func(ctx context.Context, rt *Runtime) error {
		before := rt.WillRestart()
		_ = lifeline.Close()
		<-ctx.Done()
		if !before || rt.WillRestart() {
			t.Errorf("WillRestart went from %t to %t", before, rt.WillRestart())
		}
		return ctx.Err()
	}}
	if code := execute(spec, []string{"--supervised", "--ops-addr=127.0.0.1:0", "--shutdown-delay=0"}, nil, stdin, io.Discard, io.Discard); code != 0 {
		t.Errorf("exit %d", code)
	}
}

func TestHealthNamesWhatFails(t *testing.T) {
	rt := testRuntime(options{})
	expectPage(t, rt, "/readyz", 503, "[-] lifecycle: starting\nfailed\n")
	failure := errors.New("not synced")
	rt.ReadyWhen(Check{"policies", func() error { return failure }})
	expectPage(t, rt, "/readyz", 503, "[+] lifecycle\n[-] policies: not synced\nfailed\n")
	expectPage(t, rt, "/livez", 200, "ok\n")
	failure = nil
	expectPage(t, rt, "/readyz", 200, "[+] lifecycle\n[+] policies\nok\n")
}

func TestMetricsAndProfiles(t *testing.T) {
	dir := t.TempDir()
	ca, err := pki.NewCA("test", time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	rt := testRuntime(options{identityDir: dir})
	err = ca.WriteIdentity(dir, "test")
	if _, loadErr := rt.Identity(); err != nil || loadErr != nil {
		t.Fatal(err, loadErr)
	}
	expectPage(t, rt, "/metrics", 200, `plimsoll_build_info{component="test"`)
	expectPage(t, rt, "/metrics", 200, `plimsoll_certificate_expiry_timestamp_seconds{certificate="identity"}`)
	expectPage(t, rt, "/debug/pprof/heap", 404, "")
	expectPage(t, testRuntime(options{profile: true}), "/debug/pprof/heap?debug=1", 200, "heap profile")
}

func TestShutdownGoesUnreadyAndThenDrains(t *testing.T) {
	const delay, timeout = 5 * time.Second, 20 * time.Second
	for _, test := range []struct {
		signals     int
		drain, took time.Duration
		failure     string
	}{
		{1, time.Second, delay + time.Second, ""},
		{1, time.Hour, delay + timeout, "still draining after --shutdown-timeout (20s)"},
		{2, time.Hour, 0, "a second signal cut the shutdown short"},
	} {
		synctest.Test(t, func(t *testing.T) {
			rt := testRuntime(options{shutdownDelay: delay, shutdownTimeout: timeout})
			signals, result, began := make(chan os.Signal), make(chan error, 1), time.Now()
			go func() {
				result <- rt.supervise(t.Context(), func(ctx context.Context, rt *Runtime) error {
					rt.ReadyWhen()
					<-ctx.Done()
					time.Sleep(test.drain)
					return nil
				}, signals, nil)
			}()
			synctest.Wait()
			expectPage(t, rt, "/readyz", 200, "ok")
			for range test.signals {
				signals <- syscall.SIGTERM
			}
			synctest.Wait()
			expectPage(t, rt, "/readyz", 503, "shutting down")
			expectPage(t, rt, "/livez", 200, "ok")
			failure := ""
			if err := <-result; err != nil {
				failure = err.Error()
			}
			if took := time.Since(began); failure != test.failure || took != test.took {
				t.Errorf("ended with %q after %s, want %+v", failure, took, test)
			}
			time.Sleep(test.drain)
		})
	}
}
