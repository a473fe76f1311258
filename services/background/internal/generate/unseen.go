package generate

import (
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// A forwarded request can give objects to a trigger that no feed ever shows, so that no feed shows its deletion.

// expect has the rule look at a trigger again, unless its feed comes to show it.
func (r *rule) expect(at kube.Ref, uid string) {
	for f := range r.triggers {
		if f.Resource.GroupResource() == at.Resource.GroupResource() {
			f.Expect(storeclient.Key{Namespace: at.Namespace, Name: at.Name}, uid)
		}
	}
}

// noticeMissing leaves it to the job, and so to the API server, to say whether the trigger is gone.
func (s *session) noticeMissing(t trigger) {
	for _, r := range s.rules.byKey {
		if _, watches := r.triggers[t.feed]; watches && r.synchronizes() && s.isBound(r, t.uid) {
			r.queue.add(t, swept)
		}
	}
}

// placeOwners asks for a job for every trigger that has objects or a request, also one that is gone or whose kind is not watched.
func (s *session) placeOwners(r *rule, why cause) {
	for owner := range s.tracking.watches.owned {
		if owner.RuleID == r.id && len(s.tracking.watches.ownedBy(r, owner.TriggerUID)) > 0 {
			r.place(owner.TriggerUID, why)
		}
	}
	for _, uid := range s.tracking.memory.triggersOf(r.key) {
		r.place(uid, why)
	}
}
