package pki

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

const reloadInterval = time.Second

// reloader holds the last good value parsed from a set of files.
type reloader[T any] struct {
	files []string
	parse func(contents [][]byte) (*T, error)
	log   *slog.Logger
	value atomic.Pointer[T]

	mu       sync.Mutex // guards the fields below
	checked  time.Time
	contents [][]byte
	failure  string // the last one logged
}

func newReloader[T any](log *slog.Logger, parse func([][]byte) (*T, error), files ...string) (*reloader[T], error) {
	r := &reloader[T]{files: files, parse: parse, log: log, checked: time.Now()}
	if _, err := r.load(); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *reloader[T]) get() *T {
	if r.mu.TryLock() {
		if time.Since(r.checked) >= reloadInterval {
			r.checked = time.Now()
			r.reload()
		}
		r.mu.Unlock()
	}
	return r.value.Load()
}

func (r *reloader[T]) reload() {
	changed, err := r.load()
	if err != nil {
		if err.Error() != r.failure {
			r.failure = err.Error()
			r.log.Warn("keeping the previous certificate", "error", err)
		}
		return
	}
	r.failure = ""
	if changed {
		r.log.Info("reloaded a certificate", "file", r.files[0])
	}
}

// load compares content, because modification times miss quick rewrites and the kubelet's symlink swaps.
func (r *reloader[T]) load() (changed bool, err error) {
	contents := make([][]byte, len(r.files))
	for i, file := range r.files {
		data, err := os.ReadFile(file)
		if err != nil {
			return false, err
		}
		contents[i] = textfile.DecodeJoined(data)
	}
	if slices.EqualFunc(contents, r.contents, bytes.Equal) {
		return false, nil
	}
	value, err := r.parse(contents)
	if err != nil {
		return false, fmt.Errorf("%s: %w", strings.Join(r.files, " and "), err)
	}
	r.contents = contents
	r.value.Store(value)
	return true, nil
}
