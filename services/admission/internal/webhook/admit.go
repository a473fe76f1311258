package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/rego"
)

const (
	admitPath = "/v1/admit"

	admissionV1      = "admission.k8s.io/v1"
	admissionV1beta1 = "admission.k8s.io/v1beta1"
)

// admissionReview is an answer in the version of its review.
type admissionReview struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Response   answer `json:"response"`
}

func (r admissionReview) allowed() bool { return r.Response.Allowed }

func (r admissionReview) write(w http.ResponseWriter) { writeJSON(w, r) }

// admit runs Rego alone, and answers in the words of kubernetes-policy-controller.
func (h *Handler) admit(ctx context.Context, current *snapshot.Snapshot, body []byte) (reply, *refusal) {
	if len(body) == 0 {
		return nil, &refusal{http.StatusBadRequest, "malformed", "the body is empty; expected an AdmissionReview"}
	}
	var review struct {
		APIVersion string          `json:"apiVersion"`
		Request    json.RawMessage `json:"request"`
	}
	out := admissionReview{admissionV1beta1, "AdmissionReview", allow()}
	err := kjson.UnmarshalCaseSensitivePreserveInts(body, &review)
	if review.APIVersion == admissionV1 {
		out.APIVersion = admissionV1
	}
	if err == nil && (review.Request == nil || string(review.Request) == "null") {
		return out, nil
	}
	request := &policy.Request{}
	if err == nil {
		request, err = policy.DecodeRequest(review.Request)
	}
	if err == nil && strings.TrimSpace(request.Resource.Resource) == "" {
		err = errors.New("request.resource.resource is missing")
	}
	if err != nil {
		out.Response = deny(metav1.StatusReasonBadRequest, "the body is not a valid AdmissionReview: "+err.Error())
	} else {
		held := holdingOf(ctx)
		held.About(held.subjectOf(request))
		out.Response = h.judgeRego(ctx, current, request)
	}
	if request != nil {
		out.Response.UID = request.UID
		if h.config.Shadow {
			h.logShadowed(ctx, current, request, out.Response)
		}
	}
	return out, nil
}

func (h *Handler) judgeRego(ctx context.Context, current *snapshot.Snapshot, request *policy.Request) answer {
	allowed := func(message string) answer { return answer{Allowed: true, Status: &metav1.Status{Message: message}} }
	remedy, err := current.Rego.Admit(ctx, request, &current.Env)
	var patch []byte
	if err == nil && len(remedy.Patch) > 0 {
		patch, err = json.Marshal(remedy.Patch)
	}
	if err != nil && h.logged.Allow() {
		h.config.Log.Warn("Rego could not be evaluated", "request", describe(request), "error", policy.Result{Message: err.Error()}.ErrorText(request))
	}
	switch {
	case err != nil && current.Rego.Failure().AllowAdmission:
		return allowed("the policies could not be evaluated, and errors are ignored")
	case err != nil:
		return deny(metav1.StatusReasonInternalError, "the policies could not be evaluated: "+err.Error())
	case len(remedy.Denials) > 0:
		return deny(metav1.StatusReasonForbidden, rego.Messages(remedy.Denials))
	case remedy.Conflict != "":
		return deny(metav1.StatusReasonForbidden, remedy.Conflict)
	case patch == nil:
		return allowed("valid based on configured policies")
	}
	verdict := allowed("applying patches")
	verdict.Patch, verdict.PatchType = patch, "JSONPatch"
	return verdict
}

// checkRego refuses a ConfigMap whose modules do not compile with the others.
func checkRego(c call) answer {
	if c.request.Object == nil || !c.snapshot.Rego.Holds(c.request) {
		return allow()
	}
	problems, warnings := c.snapshot.Rego.Check(c.request)
	verdict := allow()
	if len(problems) > 0 {
		messages := make([]string, min(len(problems), maxCauses))
		for i := range messages {
			messages[i] = problems[i].Error()
		}
		verdict = deny(metav1.StatusReasonBadRequest, "invalid Rego: "+strings.Join(messages, "; "))
	}
	for _, warning := range warnings {
		verdict.warn(warning.Error())
	}
	return verdict
}
