package report

import (
	"io"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
)

// review is not admissionv1.AdmissionReview, which would add an empty status.metadata and reorder the keys.
type review struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Response   response `json:"response"`
}

type response struct {
	UID       string   `json:"uid"`
	Allowed   bool     `json:"allowed"`
	Status    *status  `json:"status,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
	PatchType string   `json:"patchType,omitempty"`
	Patch     []byte   `json:"patch,omitempty"`
}

type status struct {
	Message string `json:"message"`
	Reason  string `json:"reason,omitempty"`
}

// Reviews writes, for each resource, the answers of both webhooks as one AdmissionReview.
func (a *Applied) Reviews(w io.Writer) error {
	return a.each(func(v *admit.Verdict) error {
		answer, err := responseTo(v)
		if err != nil {
			return err
		}
		return WriteJSON(w, review{"admission.k8s.io/v1", "AdmissionReview", answer})
	})
}

func responseTo(v *admit.Verdict) (answer response, err error) {
	decision := v.Decision
	answer = response{UID: v.Request.UID, Allowed: decision.Allowed, Warnings: decision.Warnings}
	if !decision.Allowed {
		answer.Status = &status{decision.Message, string(decision.Reason)}
	}
	answer.Patch, err = engine.Patch(v.Request.Object, v.Object)
	if len(answer.Patch) > 0 {
		answer.PatchType = "JSONPatch"
	}
	return answer, err
}
