package webhook

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/engine"
)

// answer is an AdmissionResponse.
type answer struct {
	UID       string         `json:"uid"`
	Allowed   bool           `json:"allowed"`
	Status    *metav1.Status `json:"status,omitempty"`
	Patch     []byte         `json:"patch,omitempty"`
	PatchType string         `json:"patchType,omitempty"`
	Warnings  []string       `json:"warnings,omitempty"`

	// AuditAnnotations are only set on a denial.
	AuditAnnotations map[string]string `json:"auditAnnotations,omitempty"`
}

func allow() answer { return answer{Allowed: true} }

func deny(reason metav1.StatusReason, message string) answer {
	code := http.StatusBadRequest
	switch reason {
	case metav1.StatusReasonUnauthorized:
		code = http.StatusUnauthorized
	case metav1.StatusReasonForbidden:
		code = http.StatusForbidden
	case metav1.StatusReasonRequestEntityTooLarge:
		code = http.StatusRequestEntityTooLarge
	case metav1.StatusReasonInvalid:
		code = http.StatusUnprocessableEntity
	case metav1.StatusReasonInternalError:
		code = http.StatusInternalServerError
	}
	return answer{Status: &metav1.Status{Status: metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message}}
}

func answerOf(decision engine.Decision) answer {
	a := allow()
	if !decision.Allowed {
		a = deny(decision.Reason, decision.Message)
	}
	a.warn(decision.Warnings...)
	return a
}

// warn adds warnings as single lines: the API server drops any with a control character.
func (a *answer) warn(warnings ...string) {
	for _, warning := range warnings {
		a.Warnings = append(a.Warnings, strings.Join(strings.FieldsFunc(warning, unicode.IsControl), " "))
	}
}

func (a answer) allowed() bool { return a.Allowed }

func (a answer) write(w http.ResponseWriter) {
	if !a.Allowed || a.Status != nil || a.Patch != nil || a.PatchType != "" || a.Warnings != nil || !isPlainUID(a.UID) {
		admissionReview{admissionV1, "AdmissionReview", a}.write(w)
		return
	}
	// Nearly every answer is this one.
	w.Header()["Content-Type"] = []string{"application/json"}
	for _, part := range [...]string{`{"apiVersion":"` + admissionV1 + `","kind":"AdmissionReview","response":{"uid":"`, a.UID, `","allowed":true}}` + "\n"} {
		_, _ = io.WriteString(w, part) // It fails only if the caller has gone.
	}
}

// isPlainUID reports whether a UID is the same in JSON.
func isPlainUID(uid string) bool {
	for _, c := range []byte(uid) {
		if c != '-' && (c < '0' || c > '9') && (c < 'a' || c > 'z') {
			return false
		}
	}
	return true
}

func writeJSON[T admissionReview | *accessReview | *auditReport](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	// It fails only if the caller has gone.
	_ = json.NewEncoder(w).Encode(value)
}

// write sends a Status: of a plain-text error, the API server would show its user only the code.
func (r *refusal) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(r.status), Message: r.message,
	})
}
