package impact

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// editAs edits a copy of an object through its Go type. One that does not fit the type stays as it is.
func editAs[T any](object map[string]any, edit func(*T)) map[string]any {
	typed := new(T)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object, typed) != nil {
		return object
	}
	edit(typed)
	edited, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return object
	}
	return edited
}

func containersOf(spec *corev1.PodSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// completeTemplate gives its defaults to what a mutation has added to a controller's template.
func completeTemplate(controller map[string]any) map[string]any {
	spec := jsonvalue.Object(controller, "spec", "template", "spec")
	if spec == nil {
		return controller
	}
	return with(controller, editAs(spec, defaultContainers), "spec", "template", "spec")
}

func defaultContainers(spec *corev1.PodSpec) {
	for _, c := range containersOf(spec) {
		c.TerminationMessagePath = cmp.Or(c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
		c.TerminationMessagePolicy = cmp.Or(c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
		c.ImagePullPolicy = cmp.Or(c.ImagePullPolicy, pullPolicyOf(c.Image))
		for i := range c.Ports {
			c.Ports[i].Protocol = cmp.Or(c.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
}

func pullPolicyOf(image string) corev1.PullPolicy {
	name, _, hasDigest := strings.Cut(image, "@")
	if _, tag, _ := strings.Cut(path.Base(name), ":"); tag == "latest" || tag == "" && !hasDigest {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

// defaultPod sets the defaults that a Pod gets and a template does not.
func defaultPod(pod *corev1.Pod) {
	spec := &pod.Spec
	defaultContainers(spec)
	spec.EnableServiceLinks = cmp.Or(spec.EnableServiceLinks, new(true))
	for _, c := range containersOf(spec) {
		fill(&c.Resources.Requests, c.Resources.Limits)
		for i := range c.Ports {
			if spec.HostNetwork {
				c.Ports[i].HostPort = cmp.Or(c.Ports[i].HostPort, c.Ports[i].ContainerPort)
			}
		}
	}
	pod.Status.Phase = corev1.PodPending
}

// fill adds the entries that a map lacks.
func fill[M ~map[K]V, K comparable, V any](into *M, defaults M) {
	for key, value := range defaults {
		if *into == nil {
			*into = M{}
		}
		if _, isSet := (*into)[key]; !isSet {
			(*into)[key] = value
		}
	}
}

// tolerateOutages is the admission plugin DefaultTolerationSeconds.
func tolerateOutages(spec *corev1.PodSpec) {
	const seconds = 300
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		covers := func(t corev1.Toleration) bool {
			return cmp.Or(t.Key, key) == key && cmp.Or(t.Effect, corev1.TaintEffectNoExecute) == corev1.TaintEffectNoExecute
		}
		if !slices.ContainsFunc(spec.Tolerations, covers) {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(seconds)),
			})
		}
	}
}
