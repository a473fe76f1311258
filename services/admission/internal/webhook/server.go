package webhook

import (
	"context"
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

// NewServer returns a server for a listener of the gate's. Without a config it speaks plain HTTP.
func NewServer(handler http.Handler, config *tls.Config, logger *slog.Logger) *http.Server {
	// The API server uses HTTP/1.1 for Services. Without streams, connections bound requests.
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	server := &http.Server{
		Handler:           handler,
		TLSConfig:         config,
		Protocols:         protocols,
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
		l.logger.Log(context.Background(), slog.LevelWarn, "a connection failed", "error", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}
