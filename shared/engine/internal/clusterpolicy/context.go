package clusterpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// contextEntry is a variable that is loaded on first use.
type contextEntry struct {
	name string
	// external marks data from outside the request, which an offline run may supply or leave out.
	external bool
	// fromImage marks data that whoever built the image wrote.
	fromImage bool
	source    source
	// inputs is set for an entry of type variable.
	inputs *variableInputs
}

// source loads an entry. The scope holds the entries before it.
type source func(s *scope) (any, error)

// lookupError is a read that failed, as opposed to one that found nothing.
type lookupError struct{ error }

func (e lookupError) Unwrap() error { return e.error }

func asLookupError(err error) error {
	if err == nil || errors.Is(err, policy.ErrNotFound) || errors.Is(err, policy.ErrNotLoaded) {
		return err
	}
	return lookupError{err}
}

// mustExist keeps defaults and foreach from passing over a missing image, which can be pushed after the review.
func mustExist(image source) source {
	return func(s *scope) (any, error) {
		value, err := image(s)
		if errors.Is(err, policy.ErrNotFound) {
			return nil, lookupError{err}
		}
		return value, err
	}
}

// mustSurface reports whether an error must reach failurePolicy. Defaults and foreach may ignore
// the others, which are about the shape of the data.
func mustSurface(err error) bool {
	_, isLookup := errors.AsType[lookupError](err)
	return isLookup || errors.Is(err, budget.ErrExceeded) || errors.Is(err, template.ErrNotText)
}

func (c *compiler) context(written []kyverno.ContextEntry, path *field.Path) []contextEntry {
	const maxEntries = 1000
	if len(written) > maxEntries {
		c.Refuse(field.TooMany(path, len(written), maxEntries))
		return nil
	}
	for _, w := range written {
		c.defined = append(c.defined, w.Name)
	}
	entries := make([]contextEntry, len(written))
	for i := range written {
		entries[i] = c.contextEntry(&written[i], path.Index(i))
	}
	return entries
}

func (c *compiler) contextEntry(w *kyverno.ContextEntry, path *field.Path) contextEntry {
	entry := contextEntry{name: w.Name, external: w.Variable == nil, fromImage: w.ImageRegistry != nil}
	switch w.Name {
	case "":
		c.Refuse(field.Required(path.Child("name"), ""))
	case "request":
		c.Refuse(field.Invalid(path.Child("name"), w.Name, "the name is taken by a built-in variable"))
	}
	kind := c.exactlyOne(path, choice{"configMap", w.ConfigMap != nil}, choice{"apiCall", w.APICall != nil},
		choice{"variable", w.Variable != nil}, choice{"globalReference", w.GlobalReference != nil}, choice{"imageRegistry", w.ImageRegistry != nil})
	switch at := path.Child(kind); kind {
	case "configMap":
		entry.source = c.configMap(w.ConfigMap, at)
	case "apiCall":
		entry.source = c.contextCall(w.APICall, at)
	case "variable":
		entry.source, entry.inputs = c.variable(w.Variable, at)
	case "globalReference":
		entry.source = c.globalReference(w.GlobalReference, at)
	case "imageRegistry":
		entry.source = mustExist(c.imageRegistry(w.ImageRegistry, at))
	}
	return entry
}

func (c *compiler) variable(w *kyverno.Variable, path *field.Path) (source, *variableInputs) {
	value, fallback := c.Template(w.Value.Value(), path.Child("value")), c.Template(w.Default.Value(), path.Child("default"))
	hasValue, hasDefault := w.Value.IsSet(), w.Default.IsSet()
	compile := c.rootExpression
	if hasValue {
		compile = c.expression
	}
	expression := compile(w.JMESPath, path.Child("jmesPath"))
	if !hasValue && w.JMESPath == "" {
		c.Refuse(field.Required(path, "value or jmesPath"))
	}
	return func(s *scope) (any, error) {
		result, err := value.Resolve(s)
		if err != nil {
			return nil, err
		}
		if expression != nil {
			// The default stands in for the expression's result, not for a variable inside it.
			var complete template.Variable
			if complete, err = expression.Complete(s); err != nil {
				return nil, err
			}
			if !hasValue {
				result = unbraced{s}
			}
			result, err = s.search(complete, result)
		}
		switch {
		case (err != nil || result == nil) && hasDefault && !mustSurface(err):
			return fallback.Resolve(s)
		case err == nil && result == nil:
			return nil, errors.New("it is null, and has no default")
		}
		return result, err
	}, &variableInputs{templates: []*template.Template{value, fallback}, expression: expression, onVariables: !hasValue}
}

func (c *compiler) configMap(w *kyverno.ConfigMapReference, path *field.Path) source {
	name := c.requiredText(w.Name, path.Child("name"))
	namespace := c.Template(w.Namespace, path.Child("namespace"))
	defaultNamespace := cmp.Or(c.program.Namespace, "default")
	wanted := policy.Query{
		Resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"},
		Fields:   [][]string{{"data"}, {"metadata"}},
	}
	cached := wanted
	cached.Name = constantText(name)
	if _, isFixed := namespace.Constant(); isFixed {
		cached.Namespace = cmp.Or(constantText(namespace), defaultNamespace)
	}
	c.refuseOtherNamespace(cached.Namespace, path.Child("namespace"))
	c.reads(cached)

	return func(s *scope) (_ any, err error) {
		query := wanted
		if query.Name, err = name.String(s); err != nil {
			return nil, err
		}
		if query.Name == "" {
			return nil, errors.New("the ConfigMap's name is empty")
		}
		if query.Namespace, err = namespace.String(s); err != nil {
			return nil, err
		}
		query.Namespace = cmp.Or(query.Namespace, defaultNamespace)
		object, err := s.run.Read(query)
		if err != nil {
			return nil, fmt.Errorf("reading ConfigMap %s/%s: %w", query.Namespace, query.Name, asLookupError(err))
		}
		return map[string]any{"data": object["data"], "metadata": object["metadata"]}, nil
	}
}

// refuseOtherNamespace refuses a Policy that reaches outside its namespace now, rather than on every request.
func (c *compiler) refuseOtherNamespace(namespace string, path *field.Path) {
	if own := c.program.Namespace; own != "" && namespace != "" && namespace != own {
		c.Refuse(field.Forbidden(path, fmt.Sprintf("%v, %q", eval.ErrConfined, own)))
	}
}

func constantText(t *template.Template) string {
	value, _ := t.Constant()
	return jsonvalue.String(value)
}

func (c *compiler) globalReference(w *kyverno.GlobalReference, path *field.Path) source {
	name := c.requiredText(w.Name, path.Child("name"))
	return c.withJMESPath(w.JMESPath, path, func(s *scope) (any, error) {
		entry, err := name.String(s)
		if err != nil {
			return nil, err
		}
		projection := ""
		if dot := strings.LastIndexByte(entry, '.'); dot >= 0 && s.run.Globals[entry] == nil && s.run.Env.Globals[entry] == nil {
			entry, projection = entry[:dot], entry[dot+1:]
		}
		value, err := s.run.Global(entry, projection)
		if errors.Is(err, policy.ErrNotFound) {
			// A missing entry is a fault of the installation, not a fact about the request.
			return nil, lookupError{err}
		}
		return value, asLookupError(err)
	})
}

func (c *compiler) imageRegistry(w *kyverno.ImageRegistry, path *field.Path) source {
	image := c.requiredText(w.Reference, path.Child("reference"))
	start, _ := constantStart(image)
	c.program.Calls = append(c.program.Calls, policy.RegistryCall(start))
	credentials := substituted(c, path, func(r *fieldReader) policy.ImageCredentials { return r.credentials(w.ImageRegistryCredentials) })
	return c.withJMESPath(w.JMESPath, path, func(s *scope) (any, error) {
		reference, err := image.String(s)
		if err != nil {
			return nil, err
		}
		login, err := credentials(s)
		if err != nil {
			return nil, lookupError{err}
		}
		data, err := s.run.Image(reference, login)
		return data, asLookupError(err)
	})
}

// withJMESPath applies an entry's jmesPath, if it has one, to what load gives.
func (c *compiler) withJMESPath(jmesPath string, path *field.Path, load source) source {
	expression := c.expression(jmesPath, path.Child("jmesPath"))
	return func(s *scope) (any, error) {
		value, err := load(s)
		if err != nil || expression == nil {
			return value, err
		}
		return s.query(expression, value)
	}
}
