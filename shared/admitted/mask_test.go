package admitted

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/runtime/schema"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestNoChecksumDependsOnASecretsValues(t *testing.T) {
	info := &policy.Info{Admission: true, Traits: policy.Traits{ReportSource: "test"}}
	rule := &policy.Rule{Type: policy.Mutate, Targets: []policy.Target{{Version: "v1", Kind: "Secret", Operations: []policy.Operation{policy.Create, policy.Update}}}}
	for kind, resource := range map[string]string{"Secret": "secrets", "EncryptedResource": "encryptedresources"} {
		secret := func(version int, value string) map[string]any {
			return decode(t, fmt.Sprintf(`{apiVersion: v1, kind: %s, data: {pin: %[3]s}, spec: {keys: [{name: %[3]s}]},
  metadata: {name: s, uid: u, resourceVersion: '%[2]d', annotations: {applied: %[3]s}}}`, kind, version, value))
		}
		reviews := func(old, value string) []*backgroundv1.Review {
			object := secret(1, value)
			create := policy.Request{Operation: policy.Create, Resource: schema.GroupVersionResource{Version: "v1", Resource: resource}, Object: object}
			update := create
			update.Operation, update.OldObject = policy.Update, secret(1, old)
			results := []policy.Result{{Policy: info, Rule: rule, Outcome: policy.Pass, Detail: &policy.Detail{Before: update.OldObject, After: object}}}
			return []*backgroundv1.Review{Mutated(&create, object, results), Mutated(&update, object, results), Validated(&update, results)}
		}
		others, stored := reviews("c", "d"), &Stored{Object: secret(2, "b")}
		for i, review := range reviews("a", "b") {
			if review == nil {
				t.Fatalf("%s: request %d has no review", kind, i)
			}
			review.Id, review.Time = others[i].GetId(), others[i].GetTime()
			if !proto.Equal(review, others[i]) {
				t.Errorf("%s: the values show in\n%v\n%v", kind, review, others[i])
			}
			if stored.Judge(review) != TookEffect || stored.Fit(review) != 1 || stored.Keeps(review.GetResults()[0]) != 1 {
				t.Errorf("%s: the stored object is not recognised by %v", kind, review)
			}
		}
	}
}
