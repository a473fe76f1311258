package webhookplan

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// A mutation must happen once, whichever version of the configuration the API server has and whichever
// policies a replica has. So the path of a mutating webhook says all that a replica needs to know:
//
//	/mutate/MODE                 every policy
//	/mutate/MODE/only/ID/ID…     those policies
//	/mutate/MODE/except/ID/ID…   the rest, among them any that is newer than the configuration
//
// The API server does not say whether a call is a reinvocation. So only a webhook whose policies can
// be repeated is reinvoked itself, and one last webhook tops up the mutations of the others.
const (
	modeOnce   = "once"
	modeRepeat = "repeat"

	// TopUpPath is the path of that last webhook.
	TopUpPath = "/top-up"

	listOnly   = "only"
	listExcept = "except"
	// maxListed keeps a path within the limit on a request's headers.
	maxListed = 1000
	// idBytes is enough that a tenant cannot find a name with the ID of another's policy.
	idBytes = 8
)

// mutatingWebhooks takes groups in the order that they run in.
func mutatingWebhooks(groups []*need, exemptions Exemptions) []Webhook {
	var (
		hooks  []Webhook
		topUp  *need
		listed []string
	)
	rest := largest(groups)
	for i, group := range groups {
		if i != rest {
			listed = append(listed, idsOf(group.policies)...)
		}
	}
	taken := names{}
	for i, group := range groups {
		hook := group.webhook(exemptions)
		hook.Timeout = group.allowances.total()
		// A later webhook of ours would have this one reinvoked, which only an author can ask for.
		followed := slices.ContainsFunc(groups[i+1:], group.meets)
		hook.Reinvoked = group.repeatable() && (!followed || len(group.reinvocations) == 1 && group.asksForReinvocation())

		mode, suffix := modeRepeat, group.lastingName()
		if !hook.Reinvoked {
			mode, suffix = modeOnce, group.failurePolicy()+"-once"
		}
		hook.Name, hook.Path = webhookName(policy.Mutate, taken.next(suffix)), "/mutate/"+mode
		switch {
		case i != rest:
			hook.Path += "/" + listOnly + "/" + strings.Join(idsOf(group.policies), "/")
		case len(listed) > 0:
			hook.Path += "/" + listExcept + "/" + strings.Join(listed, "/")
		}
		hooks = append(hooks, hook)

		switch onlyNever := len(group.reinvocations) == 1 && group.reinvocations.Has(policy.ReinvokeNever); {
		case hook.Reinvoked || onlyNever:
		case topUp == nil:
			topUp = group.clone()
		default:
			topUp.add(group)
		}
	}
	if topUp == nil {
		return hooks
	}
	// By the time that it is called, each policy has had its turn under its own failurePolicy.
	hook := topUp.webhook(exemptions)
	hook.Name, hook.Path, hook.Policies = webhookName(policy.Mutate, "top-up"), TopUpPath, nil
	hook.IgnoreFailure, hook.Reinvoked = true, true
	return append(hooks, hook)
}

// lastingName follows from what sets a group apart, and not from its place among the others. The API server
// remembers by name which webhooks to reinvoke, even if another policy changes the configuration meanwhile.
func (n *need) lastingName() string {
	if n.timeout == DefaultTimeout && n.filter.only == nil && len(n.filter.namespace)+len(n.filter.object) == 0 {
		return n.failurePolicy()
	}
	sum := sha256.Sum256(fmt.Append(nil, n.timeout, n.filter.only == nil, n.filter.namespace, n.filter.object))
	return fmt.Sprintf("%s-%x", n.failurePolicy(), sum[:3])
}

// largest returns the index of the group whose policies need not be listed.
func largest(groups []*need) (index int) {
	for i, group := range groups {
		if len(group.policies) > len(groups[index].policies) {
			index = i
		}
	}
	return index
}

func fitInPaths(groups []*need) bool {
	listed, rest := 0, largest(groups)
	for i, group := range groups {
		if i != rest {
			listed += len(group.policies)
		}
	}
	return listed <= maxListed
}

func idOf(info *policy.Info) string {
	sum := sha256.Sum256([]byte(info.Kind.Kind + "/" + info.Key()))
	return strings.ToLower(base32.HexEncoding.WithPadding(base32.NoPadding).EncodeToString(sum[:idBytes]))
}

func idsOf(policies []*policy.Info) []string {
	ids := make([]string, len(policies))
	for i, info := range policies {
		ids[i] = idOf(info)
	}
	return ids
}

// PartsAt returns what the mutating webhook at a path does with each policy. Any other path applies them all.
func PartsAt(path string) func(*policy.Info) engine.Part {
	mode, list, _ := strings.Cut(strings.TrimPrefix(path, "/mutate/"), "/")
	list, ids, _ := strings.Cut(list, "/")
	return func(info *policy.Info) engine.Part {
		switch {
		case mode == modeImages, path == TopUpPath && info.Reinvocation == policy.ReinvokeNever:
			return engine.Omit
		case path == TopUpPath:
			return engine.TopUp
		case list == listOnly && !strings.Contains(ids, idOf(info)), list == listExcept && strings.Contains(ids, idOf(info)):
			return engine.Omit
		case mode == modeRepeat && !info.Reinvocation.Repeatable():
			// The policy is newer than the configuration, and this call may be a second one.
			return engine.TopUp
		case mode == modeOnce:
			return engine.ApplyOnce
		}
		return engine.Apply
	}
}
