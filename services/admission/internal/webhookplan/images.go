package webhookplan

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// modeImages is in the paths of the webhooks that pin images. They come after all the others, so that they see the
// final image, and are reinvoked for the containers that other people's webhooks add.
const modeImages = "images"

func imageWebhooks(groups []*need, exemptions Exemptions, earlier []Webhook) []Webhook {
	var (
		hooks  []Webhook
		listed []string
	)
	rest, taken, fits := largest(groups), names{}, fitInPaths(groups)
	for i, group := range groups {
		if i != rest {
			listed = append(listed, idsOf(group.policies)...)
		}
	}
	for i, group := range groups {
		hook := group.webhook(exemptions)
		hook.Reinvoked, hook.Path = true, "/mutate/"+modeImages
		// Scripts look for the plain name in a denial, so it is used wherever it is free.
		for hook.Name == "" || slices.ContainsFunc(earlier, func(other Webhook) bool { return other.Name == hook.Name }) {
			hook.Name = webhookName(policy.Mutate, taken.next(group.failurePolicy()))
		}
		switch {
		case !fits:
			// Each webhook runs every policy, which changes nothing the second time.
		case i != rest:
			hook.Path += "/" + listOnly + "/" + strings.Join(idsOf(group.policies), "/")
		case len(listed) > 0:
			hook.Path += "/" + listExcept + "/" + strings.Join(listed, "/")
		}
		hooks = append(hooks, hook)
	}
	return hooks
}

// PinsAt returns which policies pin images at a mutating path, or nil if none does. At a path that is no webhook's, all do.
func PinsAt(path string) func(*policy.Info) bool {
	mode, list, _ := strings.Cut(strings.TrimPrefix(path, "/mutate/"), "/")
	if path == TopUpPath || mode == modeOnce || mode == modeRepeat {
		return nil
	}
	list, ids, _ := strings.Cut(list, "/")
	return func(info *policy.Info) bool {
		return list != listOnly && list != listExcept || strings.Contains(ids, idOf(info)) == (list == listOnly)
	}
}
