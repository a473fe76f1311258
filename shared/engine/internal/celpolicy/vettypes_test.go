package celpolicy

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
)

func TestListedTypesAreThoseOfKubernetes(t *testing.T) {
	for _, kind := range []fieldType{
		typeOf[appsv1.Deployment](), typeOf[appsv1.StatefulSet](), typeOf[appsv1.DaemonSet](), typeOf[appsv1.ReplicaSet](),
		typeOf[batchv1.Job](), typeOf[batchv1.CronJob](),
	} {
		compareListed(t, listedType(kind.Name()), kind.(linkedType))
	}
}

func compareListed(t *testing.T, listed listedType, actual linkedType) {
	var names []string
	for _, member := range reflect.VisibleFields(actual.of) {
		if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name != "" && len(actual.child(name)) > 0 && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if got := strings.Fields(listed.fields()); len(got) != len(names) || listed.Name() != actual.Name() {
		t.Errorf("%s has %q, and Kubernetes' %s has %q", listed, got, actual.Name(), names)
	}
	for _, name := range names {
		got, want := listed.child(name), actual.child(name)[0].(linkedType)
		if len(got) != 1 {
			t.Errorf("%s lacks %s", listed, name)
			continue
		}
		switch inner, isListed := got[0].(listedType); {
		case !isListed && got[0] != want:
			t.Errorf("%s.%s is a %s, not a %s", listed, name, want.Name(), got[0].Name())
		case isListed && (inner != "" || want.isStruct() && want.of.PkgPath() == actual.of.PkgPath()):
			compareListed(t, inner, want)
		}
	}
}
