package clusterpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// apiCall is a request to the API server or, if service is set, to somewhere else.
type apiCall struct {
	method string
	url    *template.Template
	// body is nil for a GET.
	body *template.Template
	// query is set if the path reads a resource that is known at compile time. It may hold template.Placeholder.
	query *policy.Query

	service  bool
	caBundle string
	headers  map[string]*template.Template
}

// request is an apiCall with its variables substituted.
type request struct {
	policy.HTTPCall
	service bool
}

func (c *compiler) apiCall(w *kyverno.APICall, path *field.Path) *apiCall {
	call := &apiCall{method: cmp.Or(c.oneOf(w.Method, path.Child("method"), "GET", "POST"), "GET"), service: w.Service != nil}
	c.exactlyOne(path, choice{"urlPath", w.URLPath != ""}, choice{"service", call.service})
	if call.method == "POST" {
		body := map[string]any{}
		for _, data := range w.Data {
			body[data.Key] = data.Value.Value()
		}
		call.body = c.Template(body, path.Child("data"))
	}
	if !call.service {
		call.url = c.Template(strings.TrimSpace(w.URLPath), path.Child("urlPath")).Guard(inAPIPath)
		call.query = c.queryOf(call, path.Child("urlPath"))
		return call
	}
	at := path.Child("service")
	call.url, call.caBundle = c.requiredText(w.Service.URL, at.Child("url")).Guard(inServiceURL), w.Service.CABundle
	c.program.Calls = append(c.program.Calls, policy.ServiceCall(constantStart(call.url)))
	call.headers = map[string]*template.Template{}
	for i, header := range w.Service.Headers {
		call.headers[header.Key] = c.Template(header.Value, at.Child("headers").Index(i).Child("value"))
	}
	return call
}

// queryOf works out what a path can read, with a variable standing for any value.
func (c *compiler) queryOf(call *apiCall, path *field.Path) *policy.Query {
	text, ok := call.url.Outline()
	if !ok || text == "" {
		return nil
	}
	parsed, err := eval.ParseAPIPath(text)
	if err != nil {
		c.Refuse(eval.Invalid(path, errors.New(strings.ReplaceAll(err.Error(), template.Placeholder, "{{…}}"))))
		return nil
	}
	query := parsed.Query
	if strings.Contains(query.Namespace, template.Placeholder) {
		query.Namespace = ""
	}
	c.refuseOtherNamespace(query.Namespace, path)
	if !parsed.Plain || call.method != "GET" || strings.Contains(query.Resource.String(), template.Placeholder) {
		return nil
	}
	return &query
}

func (call *apiCall) prepare(s template.Resolver) (r request, err error) {
	r = request{service: call.service, HTTPCall: policy.HTTPCall{Method: call.method, CABundle: call.caBundle}}
	if r.URL, err = call.url.String(s); err != nil {
		return r, err
	}
	if call.query != nil {
		// A value from the request may fill in a name, but not lead to some other endpoint.
		if parsed, err := eval.ParseAPIPath(r.URL); err == nil && (!parsed.Plain || parsed.Query.Resource != call.query.Resource) {
			return r, fmt.Errorf("a variable turned the path into %.200q, which is no longer a read of %s", r.URL, call.query.Resource.Resource)
		}
	}
	if call.body != nil {
		if r.Body, err = call.body.Resolve(s); err != nil {
			return r, err
		}
	}
	r.Headers = map[string]string{}
	for key, value := range call.headers {
		if r.Headers[key], err = value.String(s); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (r *request) send(run *eval.Run, fields [][]string) (any, error) {
	if !r.service {
		answer, err := run.Call(r.Method, r.URL, r.Body, fields)
		if err != nil {
			return nil, fmt.Errorf("%s %.200s: %w", r.Method, r.URL, asLookupError(err))
		}
		return answer, nil
	}
	answer, err := run.Send(r.HTTPCall)
	if err == nil && (answer.Status < 200 || answer.Status > 299) {
		err = fmt.Errorf("the service answered with HTTP %d", answer.Status)
	}
	return answer.Body, asLookupError(err)
}

func (c *compiler) contextCall(w *kyverno.ContextAPICall, path *field.Path) source {
	call := c.apiCall(&w.APICall, path)
	pick := c.expression(w.JMESPath, path.Child("jmesPath"))
	fallback, hasDefault := c.Template(w.Default.Value(), path.Child("default")), w.Default.IsSet()

	var fields [][]string
	if pick != nil {
		fields = call.fieldsFor(pick.Sketch())
	}
	if call.query != nil {
		c.reads(queryToCache(*call.query, fields))
	} else if !call.service && call.method == "GET" {
		c.liveReads = append(c.liveReads, call.reach()...)
	}
	return func(s *scope) (any, error) {
		r, err := call.prepare(s)
		if err != nil {
			return nil, err
		}
		var picked template.Variable
		wanted := fields
		if pick != nil {
			if picked, err = pick.Complete(s); err != nil {
				return nil, err
			}
			if _, isFixed := pick.Fixed(); !isFixed {
				wanted = call.fieldsFor(picked.Expression)
			}
		}
		answer, err := r.send(s.run, wanted)
		switch {
		case err != nil && hasDefault && mayDefault(err):
			return fallback.Resolve(s)
		case err != nil || pick == nil:
			return answer, err
		default:
			return s.search(picked, answer)
		}
	}
}

// reach returns what a GET without a query may read. If its path has a variable, that is any kind.
func (call *apiCall) reach() []policy.Reach {
	parsed, err := eval.ParseAPIPath(constantText(call.url))
	switch {
	case err != nil:
		return []policy.Reach{policy.AnyKind()}
	case parsed.Query.Resource.Resource == "":
		return nil
	}
	reaches := eval.ReachesOf([]policy.Query{parsed.Query})
	reaches[0].Subresource, _, _ = strings.Cut(parsed.Subresource, "/")
	return reaches
}

// mayDefault is false for a call that we held back for reasons of our own, which say nothing about its destination.
func mayDefault(err error) bool {
	return !errors.Is(err, eval.ErrConfined) && !errors.Is(err, eval.ErrDryRun) &&
		!errors.Is(err, budget.ErrExceeded) && !errors.Is(err, policy.ErrNotLoaded) &&
		!errors.Is(err, waiting.ErrCrowded) && !errors.Is(err, waiting.ErrPostponed)
}

// fieldsFor returns the fields of each object that an expression reads. Nil means whole objects.
func (call *apiCall) fieldsFor(expression *jmespath.Expression) [][]string {
	if call.query == nil || expression == nil {
		return nil
	}
	// Always ask for the name, or an expression that only counts a list would get whole objects.
	fields := [][]string{{"metadata", "name"}}
	for _, path := range expression.Reads() {
		if unknown := slices.IndexFunc(path, func(key string) bool { return strings.Contains(key, template.Placeholder) }); unknown >= 0 {
			path = path[:unknown]
		}
		if isList := call.query.Name == ""; isList && len(path) > 0 {
			if path[0] != "items" {
				continue
			}
			path = path[1:]
		}
		if len(path) == 0 {
			return nil
		}
		if !slices.Equal(path, fields[0]) {
			fields = append(fields, path)
		}
	}
	return fields
}

// queryToCache widens a call's query to what must be cached to answer it for any value of its variables.
func queryToCache(query policy.Query, fields [][]string) policy.Query {
	query.Fields = fields
	if strings.Contains(query.Name, template.Placeholder) {
		query.Name = ""
	}
	if strings.Contains(query.LabelSelector, template.Placeholder) {
		query.LabelSelector = ""
		if fields != nil {
			query.Fields = append(slices.Clone(fields), []string{"metadata", "labels"})
		}
	}
	return query
}
