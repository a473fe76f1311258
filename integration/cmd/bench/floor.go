package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// A floor is a minimal webhook, whose cost is the least that a review can take. Each is this program again, in a process of
// its own, so that its CPU time can be measured.
const (
	floorCommand = "serve-floor"
	readFloor    = "read"
	decodeFloor  = "decode"
)

func floorName(mode string) string { return "floor: " + mode }

func (b *bench) startFloor(t harness.T, mode string) server {
	self, err := os.Executable()
	harness.Check(t, err)
	addr := b.env.Addr(t)
	process := harness.StartProcess(t, self, floorCommand, mode, addr, b.env.IdentityDir(t, "floor"))
	process.AwaitURL(t, b.env.HTTPClient(t), "https://"+addr+"/readyz")
	return server{name: floorName(mode), url: "https://" + addr + "/validate", ca: b.env.CA(t).PEM(), pid: process.Pid()}
}

// serveFloor is the least that a webhook on net/http can do: read the body and, in decodeFloor, decode it.
func serveFloor(mode, addr, identityDir string) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /validate", func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err == nil && mode == decodeFloor {
			var decoded map[string]any
			err = json.Unmarshal(body, &decoded)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true}}`)
	})
	floor := &http.Server{Addr: addr, Handler: mux, ReadHeaderTimeout: time.Minute}
	return floor.ListenAndServeTLS(filepath.Join(identityDir, pki.CertFile), filepath.Join(identityDir, pki.KeyFile))
}
