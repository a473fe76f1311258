package generate

import (
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// A forwarded request can give objects to a trigger that no watch ever shows, so that no watch shows its deletion.

// expect has the rule look at a trigger again, unless its watch comes to show it.
func (r *rule) expect(at kube.Ref, uid string) {
	for watch := range r.triggers {
		if watch.Resource.GroupResource() == at.Resource.GroupResource() {
			watch.Expect(storeclient.Key{Namespace: at.Namespace, Name: at.Name}, uid)
		}
	}
}

// noticeMissing leaves it to the job, and so to the API server, to say whether the trigger is gone.
func (s *session) noticeMissing(t trigger) {
	for _, r := range s.rules.byKey {
		if _, watches := r.triggers[t.watch]; watches && r.synchronizes() && s.hasActedOn(r, t.uid) {
			r.queue.add(t, rechecked)
		}
	}
}

// addOwners asks for a job for every trigger that has objects or a request, also one that is gone or whose kind is not watched.
func (s *session) addOwners(r *rule, why cause) {
	for uid := range s.tracking.watches.owned {
		if len(s.tracking.watches.ownedBy(r, uid)) > 0 {
			r.addByUID(uid, why)
		}
	}
	for _, uid := range s.tracking.memory.triggersOf(r.key) {
		r.addByUID(uid, why)
	}
}
