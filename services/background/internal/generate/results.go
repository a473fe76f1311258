package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/admitted"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// maxNamed bounds the objects that one result lists.
	maxNamed = 50
	// failedMessage does not quote the error, which can be about objects that the report's readers may not see.
	failedMessage = "the rule could not be carried out; the policy's status says why"
)

// results is what an attempt has to say in policy reports.
type results struct {
	report func(*backgroundv1.Review)
	// last is the engine's last result that counts.
	last policy.Result
	// mutated are the first objects that have been changed.
	mutated []objectName
}

type objectName struct {
	kind            schema.GroupVersionKind
	namespace, name string
}

func objectNameOf(content map[string]any) objectName {
	object := unstructured.Unstructured{Object: content}
	return objectName{object.GroupVersionKind(), object.GetNamespace(), cmp.Or(object.GetName(), object.GetGenerateName())}
}

// passed returns the last result as a pass, with a property that lists objects in the form that Kyverno's reports have.
func (r *results) passed(message, property string, objects []objectName) policy.Result {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = fmt.Sprintf("%s Name=%s Namespace=%s", object.kind, object.name, object.namespace)
	}
	properties := map[string]string{}
	if r.last.Detail != nil {
		maps.Copy(properties, r.last.Detail.Properties)
	}
	if len(names) > 0 {
		properties[property] = strings.Join(names, "; ")
	}
	return policy.Result{Outcome: policy.Pass, Message: message, Detail: &policy.Detail{Properties: properties}}
}

// reportOn gives an object the rule's result. Without an outcome, it takes the old one away.
func (a *attempt) reportOn(object map[string]any, result policy.Result, keepsPass bool, requests ...*policy.Request) {
	result.Policy, result.Rule = a.rule.entry.Policy.Info(), a.rule.Rule
	if a.results.report != nil && objectscan.IsUnscanned(result.Policy, result.Rule) {
		a.results.report(admitted.Caused(object, result, keepsPass, requests...))
	}
}

// reportOnTrigger takes the result of an attempt that has succeeded, and the attempt's error.
func (a *attempt) reportOnTrigger(request *policy.Request, result policy.Result, keepsPass bool, err error) {
	switch {
	case a.results.last.Outcome == "" || !admitted.IsReportable(request):
		delete(a.rule.results, a.job.uid)
		return
	case errors.Is(err, errLater) || errors.Is(err, errPaused) || errors.Is(err, context.Canceled):
		return
	case err != nil:
		result, keepsPass = policy.Result{Outcome: policy.Error, Message: failedMessage}, false
	case admitted.IsExcepted(a.results.last):
		result, keepsPass = a.results.last, false
	}
	if isRepeat := a.noteResult(result, keepsPass); !isRepeat {
		a.reportOn(a.trigger.Object, result, keepsPass, request)
	}
}

// noteResult reports whether the trigger's report has been given this result before. Each result costs two reads, of
// the trigger and its report, so a change of a source or policy does not repeat it. A resync does, in case it was lost.
func (a *attempt) noteResult(result policy.Result, keepsPass bool) (isRepeat bool) {
	if !a.rule.synchronizes() || a.at.Name == "" {
		return false
	}
	detail, hash := cmp.Or(result.Detail, &policy.Detail{}), fnv.New64a()
	fmt.Fprintf(hash, "%q %q %q %q %t", result.Outcome, result.Message, detail.Properties, detail.Exceptions, keepsPass)
	isRepeat = a.rule.results[a.job.uid] == hash.Sum64() && a.job.cause&^(sourceChanged|edited|drifted) == 0
	a.rule.results[a.job.uid] = hash.Sum64()
	return isRepeat
}

// reported takes the error of run, and returns it.
func (g *generation) reported(err error) error {
	switch last := g.results.last; {
	case g.lacksRequest && g.wanted == nil:
		// The result is that of a request which nobody has made.
	case last.Outcome != policy.Pass:
		// The objects of a rule that is not synchronized stay, and so does its pass.
		g.reportOnTrigger(g.request, policy.Result{}, !g.rule.synchronizes(), err)
	default:
		var names []objectName
		for _, generated := range g.wanted[:min(len(g.wanted), maxNamed)] {
			names = append(names, objectNameOf(generated.Object))
		}
		if g.rule.isCEL() {
			last.Message = "policy evaluated successfully"
		}
		// A rule that gives other names each time has kept the objects that it made first.
		g.reportOnTrigger(g.request, g.results.passed(last.Message, "generated-resources", names), g.varies != nil && *g.varies, err)
	}
	return err
}

// reportChange is told of each target that has been written.
func (m *mutation) reportChange(change *policy.Change) {
	switch {
	case !objectscan.ReportsOnTargets(m.rule.entry.Policy.Info(), m.rule.Rule):
		if len(m.results.mutated) < maxNamed {
			m.results.mutated = append(m.results.mutated, objectNameOf(change.Before))
		}
	case change.Subresource != "scale":
		target := &policy.Request{Resource: change.Resource, Object: change.After, OldObject: change.Before}
		m.reportOn(change.Before, m.results.last, false, target, m.request)
	}
}

// reported takes the error of run, and returns it.
func (m *mutation) reported(err error) error {
	if len(m.results.mutated) == 0 {
		m.reportOnTrigger(m.request, policy.Result{}, true, err)
		return err
	}
	first := m.results.mutated[0]
	message := "mutated " + first.kind.Kind + "/" + first.name
	if first.namespace != "" {
		message += " in namespace " + first.namespace
	}
	if len(m.results.mutated) > 1 {
		message += ", and others"
	}
	m.reportOnTrigger(m.request, m.results.passed(message, "patched-target", m.results.mutated), false, err)
	return err
}
