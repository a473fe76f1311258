package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	// maxValueBytes is far above what etcd stores for one object.
	maxValueBytes  = 16 << 20
	maxStatusBytes = 64 << 10
	acceptJSON     = "application/json"
)

var (
	errValueTooLarge = fmt.Errorf("the API server sent a value of more than %d MiB", maxValueBytes>>20)
	errMalformed     = errors.New("the API server sent malformed JSON")
)

// statusError is a refusal by the API server.
type statusError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Details struct {
		RetryAfterSeconds int64 `json:"retryAfterSeconds"`
	} `json:"details"`
	// retryAfter is from the header, which an error within a watch does not have.
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("the API server answered %d: %s", e.Code, e.Message)
}

// codeOf returns the HTTP status of a refusal, and zero for any other error.
func codeOf(err error) int {
	if statusErr, ok := errors.AsType[*statusError](err); ok {
		return statusErr.Code
	}
	return 0
}

// retryAfterOf returns how long a refusal says to wait, and zero for any other error.
func retryAfterOf(err error) time.Duration {
	if statusErr, ok := errors.AsType[*statusError](err); ok {
		return max(statusErr.retryAfter, kube.RetryAfterSeconds(statusErr.Details.RetryAfterSeconds))
	}
	return 0
}

// isOverload is true of a refusal that is about the whole API server, and not about one resource whose cache is starting.
func isOverload(err error) bool {
	statusErr, ok := errors.AsType[*statusError](err)
	return ok && statusErr.Code == http.StatusTooManyRequests && statusErr.Message != kube.HeldMessage && !strings.Contains(statusErr.Message, "initializing")
}

type api struct {
	client *http.Client
	server *url.URL
}

// call is a GET, or a POST if it has a body. The segments of its path must have been validated.
type call struct {
	path   string
	query  url.Values
	accept string
	etag   string
	body   []byte
}

// reply is a response that is decoded as it arrives.
type reply struct {
	*jsontext.Decoder
	body *cappedBody
	etag string
}

// do returns a *statusError for any status but 200 and 201. The caller closes the reply.
func (a api) do(ctx context.Context, c call) (*reply, error) {
	location := a.server.JoinPath(c.path)
	location.RawQuery = c.query.Encode()
	method, body := http.MethodGet, io.Reader(nil)
	if c.body != nil {
		method, body = http.MethodPost, bytes.NewReader(c.body)
	}
	request, err := http.NewRequestWithContext(ctx, method, location.String(), body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", c.accept)
	if c.body != nil {
		request.Header.Set("Content-Type", acceptJSON)
	}
	if c.etag != "" {
		request.Header.Set("If-None-Match", c.etag)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the API server: %w", errors.Unwrap(err)) // without the URL, which varies
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		defer response.Body.Close()
		statusErr := &statusError{Message: http.StatusText(response.StatusCode)}
		_ = json.UnmarshalRead(io.LimitReader(response.Body, maxStatusBytes), statusErr) // A proxy's page is no Status.
		statusErr.Code, statusErr.retryAfter = response.StatusCode, kube.RetryAfter(response)
		return nil, statusErr
	}
	capped, etag := &cappedBody{body: response.Body}, response.Header.Get("ETag")
	response.Header = nil // The body would keep it for as long as a watch lasts.
	return &reply{jsontext.NewDecoder(capped, lenient()), capped, etag}, nil
}

// lenient skips two checks that cost time, and that the API server has made already.
func lenient() json.Options {
	return json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func (r *reply) close() { _ = r.body.body.Close() }

// decode reads the next value into a struct.
func decode[T any](r *reply, into *T) error {
	r.body.read = 0
	return r.explain(json.UnmarshalDecode(r.Decoder, into))
}

// explain replaces a parser's error, which may quote an object.
func (r *reply) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case r.body.err != nil:
		return fmt.Errorf("the API server's response ended: %w", r.body.err)
	default:
		return errMalformed
	}
}

// members calls each with the name of every member of an object. each must read the member's value.
func (r *reply) members(each func(name string) error) error {
	return r.within('{', '}', func() error {
		name, err := r.ReadToken()
		if err != nil {
			return r.explain(err)
		}
		return each(name.String())
	})
}

// elements calls each for every element of an array. each must read the element.
func (r *reply) elements(each func() error) error { return r.within('[', ']', each) }

func (r *reply) within(begin, end jsontext.Kind, each func() error) error {
	token, err := r.ReadToken()
	switch {
	case err != nil || token.Kind() == 'n':
		return r.explain(err)
	case token.Kind() != begin:
		return errMalformed
	}
	for r.PeekKind() != end {
		r.body.read = 0
		if err := each(); err != nil {
			return err
		}
	}
	_, err = r.ReadToken()
	return r.explain(err)
}

func (r *reply) skip() error { return r.explain(r.SkipValue()) }

// cappedBody fails when too much is read between two resets of read.
type cappedBody struct {
	body io.ReadCloser
	read int
	err  error
	// ahead holds the outcome of await, for the next Read.
	ahead    [1]byte
	hasAhead bool
	aheadErr error
}

// await blocks until there is more than white space to read, or the body has ended.
func (b *cappedBody) await() {
	for !b.hasAhead && b.aheadErr == nil {
		var n int
		n, b.aheadErr = b.body.Read(b.ahead[:])
		b.hasAhead = n > 0 && b.ahead[0] > ' '
	}
}

func (b *cappedBody) Read(p []byte) (int, error) {
	if b.read > maxValueBytes {
		b.err = errValueTooLarge
		return 0, b.err
	}
	if b.hasAhead && len(p) > 0 {
		p[0], b.hasAhead = b.ahead[0], false
		return 1, nil
	}
	n, err := 0, b.aheadErr
	if err == nil {
		n, err = b.body.Read(p)
	}
	b.read += n
	if n == 0 {
		b.err = err
	}
	return n, err
}

func groupVersionPath(group, version string) string {
	if group == "" {
		return path.Join("api", version)
	}
	return path.Join("apis", group, version)
}
