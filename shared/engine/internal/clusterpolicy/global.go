package clusterpolicy

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	defaultRefresh = 10 * time.Minute
	defaultTries   = 3
)

// global is a compiled GlobalContextEntry. It refreshes when it is used, so one that no policy
// reads makes no calls.
type global struct {
	query       *policy.Query
	call        *apiCall
	refresh     time.Duration
	tries       int
	projections map[string]*jmespath.Expression

	// unanswered is when the call last failed after a long wait, or nil if one has succeeded since.
	unanswered atomic.Pointer[time.Time]

	// lock guards the fields below. It is a channel so that a request that waits for it can give up
	// at its deadline while a call is under way.
	lock    chan struct{}
	list    map[string]any
	data    any
	fetched time.Time
	// projected holds the projections of data that have been asked for.
	projected map[string]any
}

// Globals is the front end for GlobalContextEntry.
func Globals() eval.FrontEnd { return eval.FrontEnd{Compile: compileGlobal} }

func compileGlobal(source eval.Source) field.ErrorList {
	var spec kyverno.GlobalSpec
	if problems := eval.DecodeSpec(source, &spec); len(problems) > 0 {
		return problems
	}
	c, path := &compiler{program: source.Program}, field.NewPath("spec")
	g := &global{projections: map[string]*jmespath.Expression{}, lock: make(chan struct{}, 1)}
	switch c.exactlyOne(path, choice{"kubernetesResource", spec.KubernetesResource != nil}, choice{"apiCall", spec.APICall != nil}) {
	case "kubernetesResource":
		w := spec.KubernetesResource
		if w.Version == "" || w.Resource == "" {
			c.Refuse(field.Required(path.Child("kubernetesResource"), "version and resource"))
		}
		g.query = &policy.Query{Resource: schema.GroupVersionResource{Group: w.Group, Version: w.Version, Resource: w.Resource}, Namespace: w.Namespace}
		c.reads(*g.query)
	case "apiCall":
		c.globalCall(g, spec.APICall, path.Child("apiCall"))
	}
	for i, projection := range spec.Projections {
		at := path.Child("projections").Index(i)
		if projection.Name == "" || projection.JMESPath == "" {
			c.Refuse(field.Required(at, "name and jmesPath"))
		} else if _, taken := g.projections[projection.Name]; taken {
			c.Refuse(field.Duplicate(at.Child("name"), projection.Name))
		}
		g.projections[projection.Name] = c.fixedExpression(projection.JMESPath, at.Child("jmesPath"))
	}
	source.Program.Global, source.Program.Admission, source.Program.Background = g, true, true
	return c.problems
}

func (c *compiler) globalCall(g *global, w *kyverno.GlobalAPICall, path *field.Path) {
	g.call, g.refresh, g.tries = c.apiCall(&w.APICall, path), defaultRefresh, max(1, cmp.Or(w.RetryLimit, defaultTries))
	if query := g.call.query; query != nil && query.Name == "" && constantText(g.call.url) != "" {
		// The cache serves the policies that cannot wait for a refresh.
		c.reads(*query)
	}
	if w.RefreshInterval != "" {
		var err error
		if g.refresh, err = time.ParseDuration(w.RefreshInterval); err != nil || g.refresh <= 0 {
			c.Refuse(field.Invalid(path.Child("refreshInterval"), w.RefreshInterval, "expected a duration above zero, such as 10m"))
		}
	}
}

// Load returns the entry's data or a projection of it.
func (g *global) Load(run *eval.Run, projection string) (any, error) {
	expression, known := g.projections[projection]
	if projection != "" && !known {
		return nil, fmt.Errorf("the GlobalContextEntry has no projection %q", projection)
	}
	// Permit may wait for the API server, so it is called before the lock is taken.
	var (
		list map[string]any
		err  error
	)
	switch {
	case g.query != nil:
		list, err = run.Read(*g.query)
	case g.mustBeCurrent(run):
		list, err = run.Read(*g.call.query)
	case run.Env.Permit != nil:
		err = g.permit(run)
	}
	if err != nil {
		return nil, err
	}
	if err := g.acquire(run); err != nil {
		return nil, err
	}
	defer func() { <-g.lock }()
	if err := g.update(run, list); err != nil {
		return nil, err
	}
	if projection == "" {
		return g.data, nil
	}
	if _, done := g.projected[projection]; !done {
		value, err := expression.Eval(runtimeOf(run), g.data)
		if err != nil {
			return nil, fmt.Errorf("projection %s: %w", projection, err)
		}
		g.projected[projection] = value
	}
	return g.projected[projection], nil
}

// mustBeCurrent reports whether the call reads a resource that the policy itself admits. A cached answer could miss a recent write.
func (g *global) mustBeCurrent(run *eval.Run) bool {
	query := g.call.query
	return query != nil && constantText(g.call.url) != "" && !query.For(run.Request, &run.Policy.Info).AsOf.IsZero()
}

func (g *global) permit(run *eval.Run) error {
	r, err := g.call.prepare(noVariables{run.Budget})
	if err != nil {
		return err
	}
	return run.Env.Permit(run.Context, r.Method, r.URL)
}

func (g *global) update(run *eval.Run, list map[string]any) error {
	if g.query != nil {
		if !jsonops.Same(list, g.list) {
			g.list, g.data, g.projected = list, append([]any{}, jsonvalue.List(list, "items")...), map[string]any{}
		}
		return nil
	}
	if list != nil {
		if !g.isCached(list) {
			g.data, g.fetched, g.projected = list, run.Now(), map[string]any{}
		}
		return nil
	}
	recent := g.projected != nil && run.Now().Sub(g.fetched) < g.refresh
	// A cleanup policy always refreshes: old data may lack the owner of the object that it would delete.
	if recent && run.Policy.Deletion == nil {
		return nil
	}
	r, err := g.call.prepare(noVariables{run.Budget})
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		began := time.Now()
		data, err := run.Refresh(func() (any, error) { return r.send(run, nil) })
		g.noteCall(began, err)
		if err == nil {
			if !recent || !g.isCached(data) {
				g.data, g.fetched, g.projected = data, run.Now(), map[string]any{}
			}
			return nil
		}
		if try >= g.tries || run.Context.Err() != nil || run.Budget.Err() != nil {
			return err
		}
	}
}

// isCached reports whether data is the very object that is cached, so that its projections are still valid.
func (g *global) isCached(data any) bool {
	object := jsonvalue.Object(data)
	return object != nil && jsonops.Same(object, jsonvalue.Object(g.data))
}

// noVariables refuses every variable, because the answer to an entry's call is shared by all requests.
type noVariables struct{ budget *budget.Budget }

func (n noVariables) Budget() *budget.Budget { return n.budget }

func (noVariables) Origin(template.Variable) template.Origin { return template.Origin{} }

func (noVariables) Value(variable template.Variable) (any, error) {
	return nil, fmt.Errorf("a GlobalContextEntry has no variables, but uses %q", variable.Source)
}
