package rego

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf16"

	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	// One namespace, or one user of the API, gets half of maxServerConnections.
	maxServerConnections = 32
	serverIdleTimeout    = 90 * time.Second
	maxAnswerBytes       = 1 << 20
	maxAuditBytes        = 4 << 20
	// maxKeyBytes bounds a query, in which a key may take twelve times its size. Anyone can ask for a long URL.
	maxKeyBytes = 16 << 10

	denySet = `data.%s.deny[{"id": id, "resource": resource, "resolution": resolution}]`
)

// ServerConfig says how to reach an OPA server.
type ServerConfig struct {
	// URL ends in /v1.
	URL string
	// Roots is nil for the system's.
	Roots *x509.CertPool
	Token string
	// Timeout bounds a decision, the wait for a connection included.
	Timeout time.Duration
}

// Server is an OPA server, which has its own modules and data. It is reached through one pool of connections.
type Server struct {
	config ServerConfig
	client *http.Client
	// gate lets no more decisions run at once than there are connections.
	gate *waiting.Gate
}

// NewServer does not connect yet.
func NewServer(config ServerConfig) *Server {
	config.URL = strings.TrimRight(config.URL, "/") + "/query"
	// A decision that started in the second half of its time would time out, and cost its connection.
	gate := waiting.NewGate(waiting.GateConfig{Calls: maxServerConnections, QueueTimeout: config.Timeout / 2, Patience: config.Timeout * 9 / 10})
	return &Server{config: config, gate: gate, client: &http.Client{
		Transport: &http.Transport{
			TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: config.Roots},
			TLSHandshakeTimeout: config.Timeout,
			MaxConnsPerHost:     maxServerConnections,
			MaxIdleConnsPerHost: maxServerConnections,
			IdleConnTimeout:     serverIdleTimeout,
			DisableCompression:  true,
			DialContext:         (&net.Dialer{Timeout: config.Timeout}).DialContext,
		},
		// A redirect would take requests, Secrets among them, to another server.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Ask returns the violations of one request.
func (s *Server) Ask(ctx context.Context, q Question, _ Cluster) ([]Violation, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	query := fmt.Appendf(nil, "resource = input.resources[_]; "+denySet, q.pkg)
	for _, path := range q.paths {
		query = append(query, " with data.kubernetes"...)
		for _, key := range path {
			if len(key) > maxKeyBytes {
				return nil, fmt.Errorf("the request's name or path is longer than the limit of %d KiB", maxKeyBytes>>10)
			}
			query = appendKey(query, key)
		}
		query = append(query, " as input.document"...)
	}
	query = append(query, " with input as {}"...)
	var (
		violations []Violation
		wasSent    bool
	)
	err := s.gate.Do(ctx, "the OPA server", string(query), func(ctx context.Context) (err error) {
		wasSent = true
		violations, err = s.query(ctx, string(query), &queryInput{q.resources, q.document}, maxAnswerBytes)
		return err
	})
	if err != nil && !wasSent {
		return nil, fmt.Errorf("OPA does not answer: %w", err)
	}
	return distinct(violations), err
}

// appendKey writes a key as a string literal, since the target of a with cannot come from input.
// All but letters, digits, dots and dashes is escaped, so a key holds no syntax.
func appendKey(query []byte, key string) []byte {
	query = append(query, `["`...)
	for _, unit := range utf16.Encode([]rune(key)) {
		if 'a' <= unit && unit <= 'z' || 'A' <= unit && unit <= 'Z' || '0' <= unit && unit <= '9' || unit == '.' || unit == '-' {
			query = append(query, byte(unit))
		} else {
			query = fmt.Appendf(query, `\u%04x`, unit)
		}
	}
	return append(query, `"]`...)
}

// Audit reports the admission violations of the objects that the server holds.
func (s *Server) Audit(ctx context.Context, _ Cluster, _ Scanner, report func(Violation)) error {
	violations, err := s.query(ctx, fmt.Sprintf(denySet, Admission), nil, maxAuditBytes)
	for _, violation := range violations {
		report(violation)
	}
	return err
}

type queryInput struct {
	Resources []resource     `json:"resources"`
	Document  map[string]any `json:"document"`
}

func (s *Server) query(ctx context.Context, query string, input *queryInput, limit int64) ([]Violation, error) {
	body, err := json.Marshal(struct {
		Query string      `json:"query"`
		Input *queryInput `json:"input,omitempty"`
	}{query, input})
	if err != nil {
		return nil, err
	}
	reply, err := s.post(ctx, body, limit)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Result []Violation `json:"result"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(reply, &answer); err != nil {
		return nil, fmt.Errorf("OPA's answer is not a query result: %w", err)
	}
	return answer.Result, nil
}

func (s *Server) post(ctx context.Context, body []byte, limit int64) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.config.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	// A query changes nothing, so the transport may send it again if OPA has closed an idle connection.
	request.Header["Idempotency-Key"] = nil
	if s.config.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.config.Token)
	}
	response, err := s.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("OPA does not answer: %w", failed.Err)
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading OPA's answer: %w", err)
	case int64(len(reply)) > limit:
		return nil, fmt.Errorf("OPA's answer is larger than the limit of %d MiB", limit>>20)
	case response.StatusCode != http.StatusOK:
		var cause struct{ Message string }
		_ = json.Unmarshal(reply, &cause) // The status is reason enough.
		return nil, fmt.Errorf("OPA answered %s: %.200s", response.Status, cause.Message)
	}
	return reply, nil
}
