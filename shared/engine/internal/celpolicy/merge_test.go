package celpolicy_test

import "testing"

func TestAnApplyConfigurationKeepsTheOrderOfAList(t *testing.T) {
	const backwards = `Object{spec: Object.spec{containers: [1, 0].map(i, Object.spec.containers{name: object.spec.containers[i].name, tty: i == 1})}}`
	changes, results := mutate(t, creating(t, pod), compile(t, "MutatingPolicy", "p", onPods+mutating(backwards)))
	expect(t, results, "pass: success")
	if want := "add /spec/containers/0/tty false\nadd /spec/containers/1/tty true"; changes != want {
		t.Errorf("got\n%s\nwant\n%s", changes, want)
	}
}
