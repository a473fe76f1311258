package policy

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const validReview = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE",
"kind":{"version":"v1","kind":"Pod"},"resource":{"version":"v1","resource":"pods"},"object":{"n":9007199254740993}}}`

func TestDecodeReviewKeepsWholeNumbers(t *testing.T) {
	request, err := DecodeReview([]byte(validReview))
	if err != nil || request.Object["n"] != int64(9007199254740993) || request.Kind.Kind != "Pod" {
		t.Fatalf("got %+v, %v", request, err)
	}
}

func TestDecodeReviewTakesAMissingNamespaceFromTheObject(t *testing.T) {
	const inShop = `{"metadata":{"namespace":"shop"}}`
	for fields, want := range map[string]string{
		`"object":` + inShop:                         "shop",
		`"operation":"DELETE","oldObject":` + inShop: "shop",
		`"namespace":"given","object":` + inShop:     "given",
		`"object":{}`:                                "",
	} {
		request, err := DecodeReview([]byte(strings.Replace(validReview, `"object":{"n":9007199254740993}`, fields, 1)))
		if err != nil || request.Namespace != want {
			t.Errorf("%s: got %+v, %v", fields, request, err)
		}
	}
}

func TestDecodeReviewNamesWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{validReview, " \n", "the body is empty; expected an AdmissionReview"},
		{"}}}", "", "the body is not a valid AdmissionReview: unexpected end of JSON input"},
		{"io/v1", "io/v1beta1", `expected kind AdmissionReview of admission.k8s.io/v1, got kind "AdmissionReview" of "admission.k8s.io/v1beta1"`},
		{`"1"`, "1", `the body is not a valid AdmissionReview: expected a string for "uid"`},
		{`"request"`, `"response"`, "the AdmissionReview has no request"},
		{`"uid"`, `"UID"`, "request.uid is missing"},
		{`"Pod"`, `""`, "request.kind needs a kind and a version"},
		{`"pods"`, `""`, "request.resource needs a resource and a version"},
		{"CREATE", "create", `request.operation is "create"; expected CREATE, UPDATE, DELETE or CONNECT`},
		{`"object"`, `"oldObject"`, "request.object is missing from a CREATE"},
	} {
		if _, err := DecodeReview([]byte(strings.Replace(validReview, c.old, c.replacement, 1))); err == nil || err.Error() != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestCovers(t *testing.T) {
	spec, port, labels := []string{"spec"}, []string{"spec", "port"}, []string{"metadata", "labels"}
	for _, c := range []struct {
		held, asked Query
		want        bool
	}{
		{Query{}, Query{Namespace: "a", Name: "b", LabelSelector: "c", Fields: [][]string{port}}, true},
		{Query{}, Query{Resource: schema.GroupVersionResource{Resource: "pods"}}, false},
		{Query{Namespace: "a"}, Query{}, false},
		{Query{Name: "a"}, Query{}, false},
		{Query{LabelSelector: "a"}, Query{}, false},
		{Query{Fields: [][]string{spec}}, Query{}, false},
		{Query{Fields: [][]string{spec}}, Query{Fields: [][]string{port}}, true},
		{Query{Fields: [][]string{port}}, Query{Fields: [][]string{spec}}, false},
		{Query{Fields: [][]string{spec}}, Query{Fields: [][]string{spec}, LabelSelector: "a"}, false},
		{Query{Fields: [][]string{spec, labels}}, Query{Fields: [][]string{spec}, LabelSelector: "a"}, true},
	} {
		if got := c.held.Covers(c.asked); got != c.want {
			t.Errorf("%+v covers %+v: got %v", c.held, c.asked, got)
		}
	}
}
