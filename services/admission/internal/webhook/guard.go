package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/authorcheck"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// guard leaves it to the match conditions of the webhooks to decide which writes need a check.
func (h *Handler) guard(ctx context.Context, c call) answer {
	request := c.request
	switch {
	case c.path == webhookplan.KeepCRDsPath:
		return h.keepCRD(ctx, request)
	case request.Object == nil:
		return allow()
	case c.path == webhookplan.HoldTTLPath:
		return holdIf(request, authorcheck.MaySetTTL(ctx, h.config.Cluster, request))
	case c.path == webhookplan.HoldSpecPath:
		return holdIf(request, h.specAuthor(ctx, c))
	case c.path == webhookplan.UnheldTTLPath:
		return allow().amended(request, nil, authorcheck.MaySetTTL(ctx, h.config.Cluster, request))
	case c.path == webhookplan.UnheldSpecPath:
		return allow().amended(request, nil, h.specAuthor(ctx, c))
	}
	return deny(metav1.StatusReasonBadRequest, "there is no such guard")
}

// specAuthor returns nil if the author could do by hand all that a policy or an EncryptedResource has a service do.
func (h *Handler) specAuthor(ctx context.Context, c call) error {
	if authorcheck.IsEncryptedResource(c.request) {
		return authorcheck.MayImpersonate(ctx, h.config.Cluster, c.request)
	}
	document, err := json.Marshal(c.request.Object)
	if err != nil {
		return err
	}
	// One that does not compile may come to, after an upgrade or a change of its labels.
	compiled, err := c.snapshot.Compiler.Compile(document)
	if err != nil {
		return fmt.Errorf("its author's rights cannot be checked, because it is invalid: %w", err)
	}
	if c.needsNoNewRights() {
		return nil
	}
	info := compiled.Info()
	if info.Deletion != nil {
		return authorcheck.MayDelete(ctx, h.config.Cluster, c.request, info, c.snapshot.APIs)
	}
	return authorcheck.Require(ctx, h.config.Cluster, authorcheck.Author(c.request), authorcheck.NeedsForEffects(info, c.request.User.Username, c.snapshot.APIs)...)
}

// holdIf allows a request, and holds its object if the check on its author gave a refusal.
func holdIf(request *policy.Request, refusal error) answer {
	verdict := allow()
	if refusal == nil {
		return verdict
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	reason := hold.Value(refusal)
	add := operation{"add", "/metadata/annotations/" + strings.ReplaceAll(hold.Annotation, "/", "~1"), reason}
	if len((&unstructured.Unstructured{Object: request.Object}).GetAnnotations()) == 0 {
		add = operation{"add", "/metadata/annotations", map[string]string{hold.Annotation: reason}}
	}
	verdict.Patch, _ = json.Marshal([]operation{add}) // Strings can always be encoded.
	verdict.PatchType = "JSONPatch"
	verdict.warn("Plimsoll will not act on this: " + reason)
	return verdict
}
