package policy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsontree"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

const reviewAPIVersion = "admission.k8s.io/v1"

// review mirrors AdmissionReview with objects as JSON values, so that they are decoded once.
type review struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Request    *reviewRequest `json:"request"`
}

type reviewRequest struct {
	UID             string         `json:"uid"`
	Kind            reviewKind     `json:"kind"`
	Resource        reviewResource `json:"resource"`
	Subresource     string         `json:"subResource"`
	RequestKind     reviewKind     `json:"requestKind"`
	RequestResource reviewResource `json:"requestResource"`
	Name            string         `json:"name"`
	Namespace       string         `json:"namespace"`
	Operation       Operation      `json:"operation"`
	User            User           `json:"userInfo"`
	Object          map[string]any `json:"object"`
	OldObject       map[string]any `json:"oldObject"`
	DryRun          bool           `json:"dryRun"`
	Options         map[string]any `json:"options"`
}

type reviewKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

type reviewResource struct {
	Group    string `json:"group"`
	Version  string `json:"version"`
	Resource string `json:"resource"`
}

// DecodeReview reads an AdmissionReview v1. The result does not refer to body.
// A review that lacks what policies match on is an error, since it would otherwise be allowed.
func DecodeReview(body []byte) (*Request, error) {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil, errors.New("the body is empty; expected an AdmissionReview")
	}
	var r review
	reader := jsontree.NewReader(body)
	r.read(reader, everything)
	if err := reader.End(); err != nil {
		return nil, fmt.Errorf("the body is not a valid AdmissionReview: %w", err)
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	return r.Request.request(), nil
}

// DecodeRequest reads the request of an AdmissionReview v1 or v1beta1, whatever it lacks.
func DecodeRequest(data []byte) (*Request, error) {
	var in reviewRequest
	reader := jsontree.NewReader(data)
	in.read(reader, everything)
	if err := reader.End(); err != nil {
		return nil, err
	}
	return in.request(), nil
}

func (in *reviewRequest) request() *Request {
	request := new(Request)
	in.copyTo(request)
	return request
}

func (in *reviewRequest) copyTo(request *Request) {
	*request = Request{
		UID:             in.UID,
		Operation:       in.Operation,
		Kind:            schema.GroupVersionKind(in.Kind),
		Resource:        schema.GroupVersionResource(in.Resource),
		Subresource:     in.Subresource,
		RequestKind:     schema.GroupVersionKind(in.RequestKind),
		RequestResource: schema.GroupVersionResource(in.RequestResource),
		Namespace:       in.Namespace,
		Name:            in.Name,
		User:            in.User,
		DryRun:          in.DryRun,
		Object:          in.Object,
		OldObject:       in.OldObject,
		Options:         in.Options,
	}
	// A review written by hand may leave out the namespace, which policies match on. The API server never does.
	request.Namespace = cmp.Or(in.Namespace, jsonvalue.String(request.Subject(), "metadata", "namespace"))
}

func (r *review) check() error {
	in := r.Request
	switch {
	case r.APIVersion != reviewAPIVersion || r.Kind != "AdmissionReview":
		return fmt.Errorf("expected kind AdmissionReview of %s, got kind %.64q of %.64q", reviewAPIVersion, r.Kind, r.APIVersion)
	case in == nil:
		return errors.New("the AdmissionReview has no request")
	case in.UID == "":
		return errors.New("request.uid is missing")
	case in.Kind.Kind == "" || in.Kind.Version == "":
		return errors.New("request.kind needs a kind and a version")
	case in.Resource.Resource == "" || in.Resource.Version == "":
		return errors.New("request.resource needs a resource and a version")
	case !slices.Contains(Operations(), in.Operation):
		return fmt.Errorf("request.operation is %.64q; expected CREATE, UPDATE, DELETE or CONNECT", in.Operation)
	case in.Object == nil && (in.Operation == Create || in.Operation == Update):
		return fmt.Errorf("request.object is missing from a %s", in.Operation)
	}
	return nil
}

// EncodeReview writes the AdmissionReview that DecodeReview reads the request from.
func EncodeReview(r *Request) ([]byte, error) {
	return json.Marshal(review{APIVersion: reviewAPIVersion, Kind: "AdmissionReview", Request: &reviewRequest{
		UID: r.UID, Operation: r.Operation, Kind: reviewKind(r.Kind), Resource: reviewResource(r.Resource), Subresource: r.Subresource,
		RequestKind: reviewKind(r.RequestKind), RequestResource: reviewResource(r.RequestResource),
		Namespace: r.Namespace, Name: r.Name, User: r.User, DryRun: r.DryRun, Object: r.Object, OldObject: r.OldObject, Options: r.Options,
	}})
}
