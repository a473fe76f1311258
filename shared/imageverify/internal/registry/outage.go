package registry

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
)

var errPaused = errors.New("requests to the registry are paused")

// MayPass reports whether an error should end with no change to the image, the policy or the flags.
func MayPass(err error) bool {
	if status := statusOf(err); status != 0 {
		return status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
	}
	_, isNetwork := errors.AsType[*net.OpError](err)
	return !errors.Is(err, guard.ErrRefused) && (isNetwork || errors.Is(err, errPaused) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF))
}
