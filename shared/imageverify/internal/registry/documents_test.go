package registry

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/memlimit"
)

func TestALargeDocumentNeedsRoom(t *testing.T) {
	readOf := func(size int, announced bool) error {
		response := &http.Response{
			ContentLength: -1, Body: io.NopCloser(strings.NewReader(strings.Repeat("x", size))),
			Request: httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil),
		}
		if announced {
			response.ContentLength = int64(size)
		}
		document, err := read(response, "", MaxManifestBytes)
		if err == nil && len(document.Data) != size {
			t.Errorf("read %d of %d bytes", len(document.Data), size)
		}
		return err
	}
	for _, announced := range []bool{true, false} {
		if err := readOf(MaxManifestBytes, announced); err != nil {
			t.Error(err)
		}
		if err := readOf(MaxManifestBytes+1, announced); !errors.Is(err, ErrTooLarge) {
			t.Errorf("past the limit: %v", err)
		}
		before := debug.SetMemoryLimit(1 << 20)
		small, large := readOf(1000, announced), readOf(MaxManifestBytes, announced)
		debug.SetMemoryLimit(before)
		if small != nil || !errors.Is(large, memlimit.ErrNoRoom) || isOutage(large) {
			t.Errorf("announced %v: a small one gave %v, and a large one %v", announced, small, large)
		}
	}
}
