package eval

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// ErrDryRun is the error for a POST that was not sent, because its receiver does not support dry runs.
// No default value may stand in for the answer.
var ErrDryRun = errors.New("a dry run sends no POST to a service; if the call changes nothing, annotate the policy with " +
	policy.ReadOnlyPostsAnnotation + `: "true"`)

// isDryRun reports whether the policy's calls must change nothing.
func (r *Run) isDryRun() bool {
	if r.refreshing {
		return false
	}
	return r.Request.DryRun || r.Env.DryRun || r.Policy.Deletion != nil && r.Policy.Deletion.DryRun
}

// checkServicePost refuses, during a dry run, a POST that only the policy's author can know to be harmless.
func (r *Run) checkServicePost() error {
	if !r.isDryRun() || r.Policy.Annotations[policy.ReadOnlyPostsAnnotation] == "true" {
		return nil
	}
	r.unchecked = r.Rule
	return ErrDryRun
}

// postPath returns where to send a POST to the API server. During a dry run, the API server is told to store nothing.
func (r *Run) postPath(path APIPath) (string, error) {
	if !r.isDryRun() || isReview(path) {
		return path.Clean, nil
	}
	if ignoresDryRun(path) {
		return path.Clean, r.checkServicePost()
	}
	target, err := url.ParseRequestURI(path.Clean)
	if err != nil {
		return "", err
	}
	parameters := target.Query()
	parameters.Set("dryRun", metav1.DryRunAll)
	target.RawQuery = parameters.Encode()
	return target.RequestURI(), nil
}

// isReview recognises access and token reviews, which store nothing.
func isReview(path APIPath) bool {
	group := path.Query.Resource.Group
	return group == "authorization.k8s.io" || group == "authentication.k8s.io"
}

// ignoresDryRun recognises the paths that the API server passes on to a Pod, a Service or a Node.
func ignoresDryRun(path APIPath) bool {
	subresource, _, _ := strings.Cut(path.Subresource, "/")
	return path.Query.Resource.Resource == "" || slices.Contains([]string{"proxy", "exec", "attach", "portforward"}, subresource)
}

// warnIfUnchecked turns the error of a rule that a dry run could not check into a warning. Refusing the dry run would stop
// tools that try each change before they make it, and the real request is still checked.
func (r *Run) warnIfUnchecked(result *policy.Result) {
	if r.unchecked == r.Rule && r.Request.DryRun && result.Outcome == policy.Error && result.Actions.Has(policy.Deny) {
		result.Actions = result.Actions&^policy.Deny | policy.Warn
	}
}

// Refresh runs a GlobalContextEntry's own call. It is made in a dry run too, since all requests share its answer.
func (r *Run) Refresh(fetch func() (any, error)) (any, error) {
	r.refreshing = true
	defer func() { r.refreshing = false }()
	return fetch()
}
