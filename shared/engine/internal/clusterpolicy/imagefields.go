package clusterpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// fieldReader reads a block of typed fields whose text may hold variables. It reads the block once with the compiler,
// and if it met a variable, again for each request.
type fieldReader struct {
	// compiler and root are set for the first reading, and scope for the others.
	compiler  *compiler
	root      *field.Path
	scope     *scope
	templates map[string]*template.Template
	err       error
}

// valueError is for a variable whose value the field cannot take. A requester may have chosen that value, so it fails
// the image, where an error could be ignored.
type valueError struct{ error }

func (e valueError) Unwrap() error { return e.error }

// substituted compiles the block at root, and returns what gives its value for a request.
func substituted[T any](c *compiler, root *field.Path, read func(*fieldReader) T) func(*scope) (T, error) {
	templates := map[string]*template.Template{}
	fixed := read(&fieldReader{compiler: c, root: root, templates: templates})
	if len(templates) == 0 {
		return func(*scope) (T, error) { return fixed, nil }
	}
	return func(s *scope) (T, error) {
		r := &fieldReader{scope: s, templates: templates}
		value := read(r)
		return value, r.err
	}
}

func (r *fieldReader) text(written, at string) string { return r.guarded(written, at, nil) }

// guarded returns text with its variables as they are written, until there is a request.
func (r *fieldReader) guarded(written, at string, guard template.Guard) string {
	switch {
	case !hasVariable(written):
		return written
	case r.compiler != nil:
		r.templates[at] = r.compiler.Template(written, r.root.Child(at))
		if guard != nil {
			r.templates[at].Guard(guard)
		}
		return written
	}
	value, err := r.templates[at].Resolve(r.scope)
	var text string
	if err == nil && value != nil {
		text, err = jmespath.ToString(r.scope.Budget(), value)
	}
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("%s: %w", at, err))
	} else if text == "" {
		// An empty subject, for one, would accept every signer.
		r.refuse(at, errors.New("its variables give no text"))
	}
	return text
}

// isOpen reports whether text cannot be checked yet.
func (r *fieldReader) isOpen(text string) bool { return r.compiler != nil && hasVariable(text) }

func (r *fieldReader) refuse(at string, err error) {
	switch {
	case err == nil:
	case r.compiler != nil:
		r.compiler.Refuse(eval.Invalid(r.root.Child(at), err))
	case r.err == nil:
		r.err = valueError{fmt.Errorf("%s: %w", at, err)}
	}
}

func (r *fieldReader) checked(written, at string, guard template.Guard, check func(string) error) string {
	text := r.guarded(written, at, guard)
	if !r.isOpen(text) {
		r.refuse(at, check(text))
	}
	return text
}

// pairs returns inherited with the written pairs added.
func (r *fieldReader) pairs(inherited, written map[string]string, at string, guard template.Guard) map[string]string {
	if len(written) == 0 {
		return inherited
	}
	all := make(map[string]string, len(inherited)+len(written))
	maps.Copy(all, inherited)
	for _, key := range slices.Sorted(maps.Keys(written)) {
		all[r.text(key, at+"["+key+"] key")] = r.guarded(written[key], at+"["+key+"]", guard)
	}
	return all
}

func (r *fieldReader) patterns(written []string, at string, guard template.Guard) (patterns []imagecheck.Pattern) {
	for i, text := range written {
		patterns = append(patterns, imagecheck.NewPattern(r.guarded(text, indexed(at, i), guard)))
	}
	return patterns
}

func (r *fieldReader) secret(text, at string) policy.SecretName {
	secret, err := imagecheck.Secret(text)
	if !r.isOpen(text) {
		r.refuse(at, cmp.Or(err, r.confine(secret)))
	}
	return secret
}

// confine refuses a Secret early. The run checks each query again.
func (r *fieldReader) confine(secret policy.SecretName) error {
	if r.compiler == nil {
		return nil
	}
	return eval.ConfineSecret(r.compiler.program.Namespace, secret)
}

func (r *fieldReader) credentials(w *kyverno.ImageRegistryCredentials) (credentials policy.ImageCredentials) {
	if w == nil {
		return credentials
	}
	credentials.AllowInsecure = w.AllowInsecureRegistry
	for i, name := range w.Secrets {
		at := indexed("imageRegistryCredentials.secrets", i)
		credentials.Secrets = append(credentials.Secrets, r.secret(r.guarded(name, at, inSecretName), at))
	}
	for i, name := range w.Providers {
		credentials.Providers = append(credentials.Providers, r.checked(name, indexed("imageRegistryCredentials.providers", i), nil, imagecheck.CheckProvider))
	}
	return credentials
}

func indexed(at string, i int) string { return fmt.Sprintf("%s[%d]", at, i) }

// inWildcards keeps a requester from widening an identity or an exemption.
func inWildcards(v template.Value) (string, error) {
	if wildcard.Has(v.Text) && !v.Origin().MayBePattern(v.Text, "*?") {
		return "", valueError{fmt.Errorf("the value of %.200s would be a wildcard", v.Source())}
	}
	return v.Text, nil
}

// inRegExp makes text from the request match only itself.
func inRegExp(v template.Value) (string, error) {
	if quoted := regexp.QuoteMeta(v.Text); quoted != v.Text && !v.Origin().MayBePattern(v.Text, `\.+*?()|[]{}^$`) {
		return quoted, nil
	}
	return v.Text, nil
}

// inSecretName keeps a requester from choosing the namespace.
func inSecretName(v template.Value) (string, error) {
	if strings.Contains(v.Text, "/") && !v.Origin().MayBePattern(v.Text, "/") {
		return "", valueError{fmt.Errorf("the value of %.200s would name another namespace", v.Source())}
	}
	return v.Text, nil
}
