package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
)

const (
	requestTimeout   = 30 * time.Second
	defaultPageSize  = 250
	maxResponseBytes = 64 << 20
)

// Ref names an object or, without Name, a collection. Namespace is empty for cluster scope and for all namespaces.
type Ref struct {
	Resource    schema.GroupVersionResource
	Namespace   string
	Name        string
	Subresource string
}

// Client reads and writes API objects. An object to send is marshalled as JSON, unless it is a []byte already.
// A reply is decoded into `into` unless that is nil; whole numbers in untyped values become int64.
type Client struct {
	rest   *rest.RESTClient
	params runtime.ParameterCodec
}

// New makes a client without contacting the server.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.Unversioned)
	config = rest.CopyConfig(config)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.Wrap(HonourRetryAfter)
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{rest: client, params: runtime.NewParameterCodec(scheme)}, nil
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, ref Ref, into any) error {
	return send(ctx, c.object(http.MethodGet, ref), nil, into)
}

// Create adds an object to ref's collection. ref.Name matters only for a subresource.
func (c *Client) Create(ctx context.Context, ref Ref, object, into any) error {
	if ref.Subresource != "" {
		return send(ctx, c.object(http.MethodPost, ref), object, into)
	}
	return send(ctx, c.collection(http.MethodPost, ref), object, into)
}

// Update replaces an object, on condition of the resourceVersion that it carries.
func (c *Client) Update(ctx context.Context, ref Ref, object, into any) error {
	return send(ctx, c.object(http.MethodPut, ref), object, into)
}

// Patch changes part of an object. A server-side apply is forced, with "plimsoll" as its field manager.
func (c *Client) Patch(ctx context.Context, ref Ref, kind types.PatchType, patch, into any) error {
	request := c.object(http.MethodPatch, ref).SetHeader("Content-Type", string(kind))
	if kind == types.ApplyPatchType {
		request.Param("fieldManager", "plimsoll").Param("force", "true")
	}
	return send(ctx, request, patch, into)
}

// Delete removes one object. An empty ref.Name is an error, never the whole collection.
func (c *Client) Delete(ctx context.Context, ref Ref, options metav1.DeleteOptions) error {
	return send(ctx, c.object(http.MethodDelete, ref), options, nil)
}

// Raw sends a JSON body, or none, to a path and query on the API server. A reply over maxBytes is an error.
func (c *Client) Raw(ctx context.Context, method, uri string, body []byte, maxBytes int64) ([]byte, error) {
	target, err := url.ParseRequestURI(uri)
	if err != nil || target.Scheme != "" {
		return nil, fmt.Errorf("%q is not a path on the API server", uri)
	}
	request := c.verb(method).AbsPath(target.Path)
	for key, values := range target.Query() {
		for _, value := range values {
			request.Param(key, value)
		}
	}
	if body != nil {
		request.Body(body)
	}
	return read(ctx, request, maxBytes)
}

func (c *Client) verb(method string) *rest.Request {
	return c.rest.Verb(method).SetHeader("Content-Type", runtime.ContentTypeJSON)
}

// collection and object leave it to the request to refuse names that would reach another path.
func (c *Client) collection(method string, ref Ref) *rest.Request {
	request := c.verb(method)
	if ref.Resource.Group == "" {
		request.AbsPath("api", ref.Resource.Version)
	} else {
		request.AbsPath("apis", ref.Resource.Group, ref.Resource.Version)
	}
	return request.NamespaceIfScoped(ref.Namespace, ref.Namespace != "").Resource(ref.Resource.Resource)
}

func (c *Client) object(method string, ref Ref) *rest.Request {
	request := c.collection(method, ref).Name(ref.Name)
	if ref.Subresource != "" {
		request.SubResource(ref.Subresource)
	}
	return request
}

func send(ctx context.Context, request *rest.Request, object, into any) error {
	if object != nil {
		body, ok := object.([]byte)
		if !ok {
			var err error
			body, err = json.Marshal(object)
			if err != nil {
				return err
			}
		}
		request.Body(body)
	}
	reply, err := read(ctx, request, maxResponseBytes)
	if err != nil || into == nil {
		return err
	}
	if err := kjson.Unmarshal(reply, into); err != nil {
		return fmt.Errorf("decode the reply from %s: %w", request.URL().Path, err)
	}
	return nil
}

func read(ctx context.Context, request *rest.Request, maxBytes int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	reply, err := io.ReadAll(io.LimitReader(stream, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the reply from %s: %w", request.URL().Path, err)
	}
	if int64(len(reply)) > maxBytes {
		return nil, fmt.Errorf("the reply from %s is %w of %d bytes", request.URL().Path, ErrOverLimit, maxBytes)
	}
	return reply, nil
}
