package catalog

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

type fakeView struct {
	ctx          context.Context
	subscription storeclient.Subscription
	decode       func(storeclient.Object) *Entry
	notify       func(storeclient.Update[*Entry])
	items        []storeclient.Item[*Entry]
	status       storeclient.Status
}

func (v *fakeView) List() ([]storeclient.Item[*Entry], storeclient.Status) { return v.items, v.status }
func (v *fakeView) Status() storeclient.Status                             { return v.status }

type rig struct {
	t       *testing.T
	catalog *documents
	views   map[string]*fakeView
	apis    *discovery.Index
	log     bytes.Buffer
}

func ready() storeclient.Status {
	return storeclient.Status{State: storeclient.Ready, Synced: true, Confirmed: time.Now().Add(time.Hour)}
}

func newRig(t *testing.T, folder bool) *rig { return newRigFor(t, engine.Builtin(), folder) }

func newRigFor(t *testing.T, compiler *engine.Compiler, folder bool) *rig {
	r := &rig{t: t, views: map[string]*fakeView{}, apis: discoverytest.Index()}
	withoutTime := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}
	config := Config{Compiler: compiler, Exceptions: settings.Namespaces{"trusted"}, Folder: folder, Log: slog.New(slog.NewTextHandler(&r.log, withoutTime))}
	r.catalog = newDocuments(t.Context(), config, func(ctx context.Context, s storeclient.Subscription, h storeclient.Handler[*Entry]) View[*Entry] {
		view := &fakeView{ctx: ctx, subscription: s, decode: h.Decode, notify: h.Notify, status: ready()}
		if r.views[s.Resource+"."+s.Group] != nil {
			// One that replaces another waits for its snapshot.
			view.status = storeclient.Status{}
		}
		r.views[s.Resource+"."+s.Group] = view
		return view
	}, func() {})
	return r
}

// set replaces the content of a view with the documents of a file.
func (r *rig) set(resource, text string) {
	documents, err := manifest.Parse("p.yaml", []byte(text))
	if err != nil {
		r.t.Fatal(err)
	}
	view := r.views[resource]
	view.items, view.status = nil, ready()
	view.notify(storeclient.Update[*Entry]{})
	for _, d := range documents {
		object := storeclient.Object{Key: storeclient.Key{Namespace: d.Namespace, Name: d.Name}, JSON: d.JSON}
		if r.catalog.config.Folder {
			object.Origin = &storeclient.Origin{File: d.File, Line: d.Line, Source: d.Source}
		}
		view.items = append(view.items, storeclient.Item[*Entry]{Key: object.Key, Value: view.decode(object)})
	}
}

// expect compares what is in force, each as name/generation and its state, and what was logged.
func (r *rig) expect(inForce string, logged ...string) {
	r.t.Helper()
	entries, err := r.catalog.read(r.t.Context(), r.apis)
	if err != nil {
		r.t.Fatal(err)
	}
	var got []string
	for _, e := range entries {
		text := fmt.Sprintf("%s/%d", e.Object.Name, e.Generation)
		switch {
		case !e.Runs():
			text += "(off)"
		case e.Problem != nil:
			text += "(stand-in)"
		}
		got = append(got, text)
	}
	if strings.Join(got, " ") != inForce {
		r.t.Errorf("in force: %v, want %s", got, inForce)
	}
	lines := strings.FieldsFunc(r.log.String(), func(c rune) bool { return c == '\n' })
	if !slices.Equal(lines, logged) {
		r.t.Error(cmp.Diff(logged, lines))
	}
	r.log.Reset()
}

const vpols = "validatingpolicies.policies.kyverno.io"

func vpol(name string, generation int, failurePolicy string, more ...string) string {
	return fmt.Sprintf(`---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: %s, generation: %d}
spec:
  failurePolicy: %s
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}
  validations: [{expression: "true"}]
  %s
`, name, generation, failurePolicy, strings.Join(more, "\n  "))
}

func refusal(verdict, name, at string) string {
	line := fmt.Sprintf(`level=ERROR msg=%q kind=ValidatingPolicy name=%s field=spec.failurePolicy error="Unsupported value: \"Maybe\": supported values: \"Fail\", \"Ignore\""`, verdict, name)
	if at != "" {
		line += " at=" + at
	}
	return line
}

const standsIn = "a policy is invalid; where it would enforce, its failurePolicy applies"

func TestUnknownIsNotEmpty(t *testing.T) {
	r := newRig(t, false)
	r.views[vpols].status = storeclient.Status{State: storeclient.Forbidden, Message: "no"}
	r.views["policies.kyverno.io"].status.State = storeclient.Absent
	if _, err := r.catalog.read(t.Context(), r.apis); fmt.Sprint(err) != vpols+": not synced (Forbidden): no" {
		t.Fatalf("got %v", err)
	}

	r.views[vpols].status = ready()
	r.set(vpols, vpol("b", 1, "Fail")+vpol("a", 1, "Fail", "evaluation: {admission: {enabled: false}}"))
	r.expect("a/1(off) b/1")
	if !r.catalog.fresh() {
		t.Error("the catalog is not fresh")
	}

	r.views[vpols].items, r.views[vpols].status = nil, storeclient.Status{State: storeclient.OverBudget}
	r.views[vpols].notify(storeclient.Update[*Entry]{})
	r.expect("a/1(off) b/1")
	if r.catalog.fresh() {
		t.Error("the catalog is fresh without one of its kinds")
	}
}

func TestAnAbsentVersionIsNotAnAbsentKind(t *testing.T) {
	r := newRig(t, false)
	r.set(vpols, vpol("a", 1, "Fail"))
	r.expect("a/1")

	r.apis = discoverytest.Index(storeclient.APIResource{Group: "policies.kyverno.io", Version: "v1alpha1", Plural: "validatingpolicies"})
	r.views[vpols].items, r.views[vpols].status.State = nil, storeclient.Absent
	r.expect("a/1")
	if version := r.views[vpols].subscription.Version; version != "v1alpha1" || r.catalog.fresh() {
		t.Fatalf("subscribed to %s, and fresh is %v", version, r.catalog.fresh())
	}
	r.set(vpols, vpol("a", 2, "Fail"))
	r.expect("a/2")
}

func TestABrokenStoredPolicyGetsAStandIn(t *testing.T) {
	r := newRig(t, false)
	r.set(vpols, vpol("a", 1, "Fail"))
	r.expect("a/1")
	r.set(vpols, vpol("a", 2, "Maybe"))
	r.expect("a/2(stand-in)", refusal(standsIn, "a", ""))
	r.expect("a/2(stand-in)")
}

func TestAFolderRefusesBrokenChanges(t *testing.T) {
	r := newRig(t, true)
	r.set(vpols, vpol("a", 1, "Fail")+vpol("b", 1, "Maybe"))
	r.expect("a/1 b/1(stand-in)", refusal(standsIn, "b", "p.yaml:15"))

	r.set(vpols, vpol("a", 2, "Maybe")+vpol("b", 2, "Fail")+vpol("c", 1, "Maybe"))
	r.expect("a/1 b/2",
		refusal("refused an invalid edit; the previous version stays in force", "a", "p.yaml:6"),
		refusal("refused an invalid document", "c", "p.yaml:24"))
	r.expect("a/1 b/2")

	r.set(vpols, vpol("renamed", 3, "Maybe"))
	r.expect("a/1 b/2", refusal("refused an invalid document", "renamed", "p.yaml:6"))
	r.set(vpols, vpol("renamed", 4, "Fail"))
	r.expect("renamed/4")
}

func TestAFolderReportsKindsThatDoNotRun(t *testing.T) {
	r := newRig(t, true)
	r.apis = discoverytest.Index(storeclient.APIResource{Group: "kyverno.io", Version: "v2", Kind: "CleanupPolicy", Plural: "cleanuppolicies"})
	r.expect("")
	r.set("cleanuppolicies.kyverno.io", "apiVersion: kyverno.io/v2\nkind: CleanupPolicy\nmetadata: {name: old}")
	r.expect("old/0(off)", `level=ERROR msg="a document is not in force" kind=CleanupPolicy name=old field=kind error="admission does not run the kind CleanupPolicy of kyverno.io" at=p.yaml:2`)
	if len(r.views) != len(Kinds(engine.Builtin()))+1 {
		t.Errorf("subscribed to %d kinds", len(r.views))
	}
}

func TestAStoredImagePolicyRunsOnceItsCRDIsServed(t *testing.T) {
	r := newRig(t, false)
	r.expect("")
	r.apis = discoverytest.Index(storeclient.APIResource{Group: "policies.kyverno.io", Version: "v1beta1", Kind: "ImageValidatingPolicy", Plural: "imagevalidatingpolicies"})
	r.set("imagevalidatingpolicies.policies.kyverno.io", strings.Replace(vpol("signed", 1, "Fail", "attestors: []"), "kind: ", "kind: Image", 1))
	r.expect("signed/1")
}

func TestExceptionsComeOnlyFromTrustedNamespaces(t *testing.T) {
	const exception = `---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: %s, namespace: %[1]s}
spec: {policyRefs: [{kind: ValidatingPolicy, name: a}]}
`
	r := newRig(t, false)
	r.set("policyexceptions.policies.kyverno.io", fmt.Sprintf(exception, "other")+fmt.Sprintf(exception, "trusted"))
	r.expect("other/0(off) trusted/0",
		`level=WARN msg="an exception is not honoured, because its namespace is not in --exception-namespaces" kind=PolicyException name=other/other`)
}
