package registrar

import (
	"fmt"
	"strconv"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/plimsoll-io/plimsoll/internal/encrypted"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/layout"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/review"
	"github.com/plimsoll-io/plimsoll/shared/engine"
)

// keepCRDs sees the deletion of a CRD whose objects users have written, unless it is annotated to allow that.
func keepCRDs() layout.Webhook {
	names := []string{strconv.Quote(encrypted.Plural + "." + encrypted.Group)}
	for _, kind := range engine.Kinds() {
		if kind.Role != engine.RoleNative {
			names = append(names, strconv.Quote(kind.Resource+"."+kind.Group))
		}
	}
	return layout.Webhook{
		Name: "keep-crds.plimsoll.svc", Path: review.KeepCRDsPath, Timeout: layout.DefaultTimeout,
		Rules: []registration.RuleWithOperations{{
			Operations: []registration.OperationType{registration.Delete},
			Rule: registration.Rule{
				APIGroups: []string{"apiextensions.k8s.io"}, APIVersions: []string{"v1"}, Resources: []string{"customresourcedefinitions"},
				Scope: new(registration.ClusterScope),
			},
		}},
		Conditions: []registration.MatchCondition{{
			Name: layout.ConditionPrefix + "deletes-our-crd",
			Expression: fmt.Sprintf("oldObject.metadata.name in [%s] && oldObject.metadata.?annotations[?'%s'].orValue('') != 'true'",
				strings.Join(names, ", "), review.AllowDeletionAnnotation),
		}},
	}
}
