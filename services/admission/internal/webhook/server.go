package webhook

import (
	"crypto/tls"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
)

const (
	maxHeaderBytes = 16 << 10
	headerTimeout  = 10 * time.Second
	// idleTimeout is above the API server's 90 s, so that it never posts into a closing connection.
	idleTimeout = 2 * time.Minute

	// Anyone who can connect can cause a line in the log.
	linesPerSecond = 10
	lineBurst      = 100
)

// NewServer returns a server for a listener from connlimit. Without a config it speaks plain HTTP.
// Run it with service.Runtime.Serve, which allows only HTTP/1.1, so that the limit on connections also bounds requests.
func NewServer(handler http.Handler, config *tls.Config, logger *slog.Logger) *http.Server {
	server := &http.Server{
		Handler:           handler,
		TLSConfig:         config,
		ErrorLog:          log.New(limitedLog{logger, rate.NewLimiter(linesPerSecond, lineBurst)}, "", 0),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       webhookplan.MaxTimeout,
		WriteTimeout:      webhookplan.MaxTimeout + headerTimeout,
		IdleTimeout:       idleTimeout,
	}
	connlimit.Attach(server)
	return server
}

type limitedLog struct {
	logger  *slog.Logger
	limiter *rate.Limiter
}

func (l limitedLog) Write(line []byte) (int, error) {
	if l.limiter.Allow() {
		l.logger.Warn("a connection failed", "error", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}
