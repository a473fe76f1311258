package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/connlimit"
	"github.com/plimsoll-io/plimsoll/shared/rego"
)

const (
	auditPath    = "/v1/audit"
	auditTimeout = 5 * time.Minute
	// maxAuditBytes bounds the list. The total still counts every violation.
	maxAuditBytes = 2 << 20
)

type auditReport struct {
	Message    string            `json:"message"`
	Violations []json.RawMessage `json:"violations,omitempty"`
	Truncated  bool              `json:"truncated,omitempty"`

	total, size int
}

func (r *auditReport) add(violation rego.Violation) {
	r.total++
	if r.Truncated {
		return
	}
	// It was decoded from JSON, so it can be encoded.
	encoded, _ := json.Marshal(violation)
	r.size += len(encoded)
	r.Truncated = r.size > maxAuditBytes
	if !r.Truncated {
		r.Violations = append(r.Violations, encoded)
	}
}

// audit lists what violates the Rego admission policies. That can reveal any object, so the caller needs a right to it.
func (h *Handler) audit(w http.ResponseWriter, r *http.Request) *refusal {
	if r.Method != http.MethodGet {
		w.Header().Set("Allow", http.MethodGet)
		return &refusal{http.StatusMethodNotAllowed, "method", fmt.Sprintf("the method is %.16s; use GET", r.Method)}
	}
	if status, err := h.config.Guard.CheckHTTP(r, callerauth.Right{Verb: "get", Path: auditPath}); err != nil {
		if status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		return &refusal{status, "access", err.Error()}
	}
	current := h.config.Snapshot()
	if current == nil {
		return notReady()
	}
	if !h.auditing.TryLock() {
		w.Header().Set("Retry-After", "10")
		return &refusal{http.StatusTooManyRequests, "overloaded", "another audit is running"}
	}
	defer h.auditing.Unlock()
	defer connlimit.Hold(r.Context())()

	ctx, cancel := context.WithTimeout(r.Context(), auditTimeout)
	defer cancel()
	report := &auditReport{}
	err := current.Rego.Audit(ctx, &current.Env, report.add)
	// Where deadlines are not supported, the server's own write timeout still holds.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(headerTimeout))
	if err != nil {
		return &refusal{http.StatusInternalServerError, "audit_failed", "the audit failed: " + err.Error()}
	}
	report.Message = fmt.Sprintf("total violations:%d", report.total)
	writeJSON(w, report)
	return nil
}
