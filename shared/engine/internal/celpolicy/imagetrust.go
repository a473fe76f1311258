package celpolicy

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// attestor is one of an ImageValidatingPolicy's.
type attestor struct {
	// fixed has the fields that no expression can give.
	fixed       policy.Attestor
	credentials policy.ImageCredentials
	// keys are those that the policy spells out.
	keys []policy.KeyAttestor

	key, certificate, chain, trustedRoot, notaryRoots, timestampRoots text
	// subjects go with the identities.
	subjects []text
}

// text is a value, or the expression that gives it.
type text struct {
	value      string
	expression *celenv.Expression
}

// errUnusable is wrapped for an expression whose value a field cannot take. A requester may have chosen that value,
// so it fails the image, where an error could be ignored.
var errUnusable = errors.New("its value cannot be used")

func (t text) resolve(scope *celenv.Scope) (string, error) {
	if t.expression == nil {
		return t.value, nil
	}
	// A chain of certificates is longer than what Text allows a message.
	value, err := t.expression.JSON(scope)
	if err == nil && jsonvalue.String(value) == "" {
		err = fmt.Errorf("%w: it gives no text", errUnusable)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", t.expression.Path, err)
	}
	return jsonvalue.String(value), nil
}

// queries returns one for each of the attestor's keys, or else just one.
func (a *attestor) queries(scope *celenv.Scope) (queries []policy.ImageQuery, err error) {
	resolve := func(t text) string {
		value, problem := t.resolve(scope)
		err = cmp.Or(err, problem)
		return value
	}
	signer, keys, addresses := a.fixed, a.keys, policy.AnyAddress
	signer.Trust.TrustedRoot = resolve(a.trustedRoot)
	switch {
	case signer.Notary != nil:
		signer.Notary = &policy.NotaryAttestor{Certificates: resolve(a.notaryRoots), TimestampCertificates: resolve(a.timestampRoots)}
	case signer.Certificate != nil:
		signer.Certificate = &policy.CertificateAttestor{Certificate: resolve(a.certificate), Chain: resolve(a.chain)}
	case signer.Keyless != nil:
		keyless := *signer.Keyless
		keyless.Identities, signer.Keyless = slices.Clone(keyless.Identities), &keyless
		for i, subject := range a.subjects {
			keyless.Identities[i].Subject = resolve(subject)
		}
	case a.key.expression != nil:
		var problem error
		if keys, problem = imagecheck.Keys(resolve(a.key)); problem != nil {
			err = cmp.Or(err, fmt.Errorf("%s: %w: %w", a.key.expression.Path, errUnusable, problem))
		} else if keys[0].KMS != "" {
			addresses = policy.PublicAddresses
		}
	}
	for i := range max(1, len(keys)) {
		queries = append(queries, policy.ImageQuery{Attestor: new(signer), AttestorAddresses: addresses, Credentials: a.credentials})
		if len(keys) > 0 {
			queries[i].Attestor.Key = &keys[i]
		}
	}
	return queries, err
}

// attestorFields returns what the attestors read of the object.
func (p *imagePolicy) attestorFields() (fields []reads.Field) {
	for _, a := range p.attestors {
		for _, t := range append([]text{a.key, a.certificate, a.chain, a.trustedRoot, a.notaryRoots, a.timestampRoots}, a.subjects...) {
			if t.expression != nil {
				fields = append(fields, t.expression.Fields...)
			}
		}
	}
	return fields
}

// trustCompiler compiles credentials, attestors and attestations.
type trustCompiler struct {
	*celenv.Compiler
	program *eval.Program
}

func (c trustCompiler) check(path *field.Path, err error) {
	if err != nil {
		c.Refuse(eval.Invalid(path, err))
	}
}

// exactlyOne takes the names of some fields, and whether each is set.
func (c trustCompiler) exactlyOne(path *field.Path, names string, set ...bool) {
	if len(slices.DeleteFunc(set, func(isSet bool) bool { return !isSet })) != 1 {
		c.Refuse(field.Required(path, "exactly one of "+names))
	}
}

func (c trustCompiler) compile(p *imagePolicy, spec *policies.ImageValidatingSpec) {
	path := field.NewPath("spec")
	if w := spec.Credentials; w != nil {
		c.program.Credentials = policy.ImageCredentials{Providers: w.Providers, AllowInsecure: w.AllowInsecureRegistry}
		for i, name := range w.Secrets {
			c.addSecret(&c.program.Credentials, name, path.Child("credentials", "secrets").Index(i))
		}
		for i, name := range w.Providers {
			c.check(path.Child("credentials", "providers").Index(i), imagecheck.CheckProvider(name))
		}
	}
	p.attestors, p.attestorValues = map[string]*attestor{}, map[string]any{}
	for i, w := range spec.Attestors {
		at := path.Child("attestors").Index(i)
		c.name(p.attestorValues, w.Name, at)
		p.attestors[w.Name] = c.attestor(&w, at)
	}
	p.attestations, p.attestationValues = map[string]string{}, map[string]any{}
	for i, w := range spec.Attestations {
		at := path.Child("attestations").Index(i)
		c.name(p.attestationValues, w.Name, at)
		c.exactlyOne(at, "intoto and referrer, with a type", w.InToto != nil && w.InToto.Type != "", w.Referrer != nil && w.Referrer.Type != "")
		if w.InToto != nil {
			p.attestations[w.Name] = w.InToto.Type
		} else if w.Referrer != nil {
			p.attestations[w.Name] = w.Referrer.Type
		}
	}
}

func (c trustCompiler) name(values map[string]any, name string, path *field.Path) {
	if name == "" {
		c.Refuse(field.Required(path.Child("name"), ""))
	} else if values[name] != nil {
		c.Refuse(field.Duplicate(path.Child("name"), name))
	}
	values[name] = map[string]any{"name": name}
}

func (c trustCompiler) addSecret(credentials *policy.ImageCredentials, name string, path *field.Path) {
	secret, err := imagecheck.Secret(name)
	c.check(path, cmp.Or(err, eval.ConfineSecret(c.program.Namespace, secret)))
	credentials.Secrets = append(slices.Clip(credentials.Secrets), secret)
}

func (c trustCompiler) text(w *policies.Text, path *field.Path) text {
	switch {
	case w == nil:
		return text{}
	case w.Expression == "":
		return text{value: w.Value}
	case w.Value != "":
		c.Refuse(field.Forbidden(path.Child("expression"), "cannot be used together with value"))
	}
	return text{expression: c.Compile(path.Child("expression"), w.Expression, celenv.Text)}
}

func (c trustCompiler) attestor(w *policies.Attestor, path *field.Path) *attestor {
	a := &attestor{credentials: c.program.Credentials}
	c.exactlyOne(path, "cosign and notary", w.Cosign != nil, w.Notary != nil)
	if w.Cosign != nil {
		c.cosign(a, w.Cosign, path.Child("cosign"))
	} else if at := path.Child("notary"); w.Notary != nil {
		a.fixed.Notary = &policy.NotaryAttestor{}
		a.notaryRoots, a.timestampRoots = c.text(w.Notary.Certs, at.Child("certs")), c.text(w.Notary.TSACerts, at.Child("tsaCerts"))
		if !isSet(w.Notary.Certs) {
			c.Refuse(field.Required(at.Child("certs"), ""))
		}
	}
	return a
}

func isSet(w *policies.Text) bool { return w != nil && *w != policies.Text{} }

func (c trustCompiler) cosign(a *attestor, w *policies.Cosign, path *field.Path) {
	c.exactlyOne(path, "key, certificate and keyless", w.Key != nil, w.Certificate != nil, w.Keyless != nil)
	switch {
	case w.Key != nil:
		c.key(a, w.Key, path.Child("key"))
	case w.Keyless != nil:
		c.keyless(a, w.Keyless, path.Child("keyless"))
	case w.Certificate != nil:
		at := path.Child("certificate")
		a.fixed.Certificate = &policy.CertificateAttestor{}
		a.certificate, a.chain = c.text(w.Certificate.Cert, at.Child("cert")), c.text(w.Certificate.CertChain, at.Child("certChain"))
		if !isSet(w.Certificate.Cert) && !isSet(w.Certificate.CertChain) {
			c.Refuse(field.Required(at, "cert or certChain"))
		}
	}
	a.fixed.Annotations, a.fixed.AnyPredicate, a.trustedRoot = w.Annotations, true, c.text(w.TrustedRoot, path.Child("trustedRoot"))
	if source := w.Source; source != nil {
		a.fixed.Repository, a.fixed.TagPrefix = source.Repository, source.TagPrefix
		for i, secret := range source.PullSecrets {
			c.addSecret(&a.credentials, secret.Name, path.Child("source", "PullSecrets").Index(i).Child("name"))
		}
	}
	if log := w.CTLog; log != nil {
		a.fixed.Trust = policy.SigstoreTrust{
			RekorURL: log.URL, RekorKey: log.RekorPubKey, IgnoreLog: log.InsecureIgnoreTlog,
			CTLogKey: log.CTLogPubKey, IgnoreSCT: log.InsecureIgnoreSCT, TimestampChain: log.TSACertChain,
		}
	}
	if w.TUF != nil {
		a.fixed.Trust.TUFMirror, a.fixed.Trust.TUFRoot = w.TUF.Mirror, c.tufRoot(w.TUF.Root, path.Child("tuf", "root"))
	}
}

func (c trustCompiler) tufRoot(w *policies.TUFRoot, path *field.Path) string {
	switch {
	case w == nil:
		return ""
	case w.Path != "":
		c.Refuse(eval.Unsupported(path.Child("path"), "reading a root from a file or a URL"))
	case strings.HasPrefix(strings.TrimSpace(w.Data), "{"):
		return w.Data
	}
	root, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(w.Data), ""))
	c.check(path.Child("data"), err)
	return string(root)
}

func (c trustCompiler) key(a *attestor, w *policies.Key, path *field.Path) {
	c.exactlyOne(path, "data, expression and kms", w.Data != "", w.Expression != "", w.KMS != "")
	a.fixed.Algorithm = strings.ToLower(w.HashAlgorithm)
	c.check(path.Child("hashAlgorithm"), imagecheck.CheckAlgorithm(a.fixed.Algorithm))
	if a.key = c.text(&policies.Text{Expression: w.Expression}, path); w.Data+w.KMS == "" {
		return
	}
	var err error
	if a.keys, err = imagecheck.Keys(cmp.Or(w.Data, w.KMS)); err == nil && a.keys[0].Secret != nil {
		err = eval.ConfineSecret(c.program.Namespace, *a.keys[0].Secret)
	}
	c.check(path, err)
}

func (c trustCompiler) keyless(a *attestor, w *policies.Keyless, path *field.Path) {
	a.fixed.Keyless = &policy.KeylessAttestor{Roots: w.Roots, Extensions: w.AdditionalExtensions}
	ignoredByKyverno := func(at *field.Path) {
		c.program.Differences = append(c.program.Differences, at.String()+": this is checked, and Kyverno ignores it")
	}
	if len(w.AdditionalExtensions) > 0 {
		ignoredByKyverno(path.Child("additionalExtensions"))
	}
	if len(w.Identities) == 0 {
		c.check(path.Child("identities"), imagecheck.ErrNoIdentity)
	}
	for i, identity := range w.Identities {
		at, subject := path.Child("identities").Index(i), text{value: identity.Subject}
		switch {
		case identity == policies.Identity{}:
			c.check(at, imagecheck.ErrNoIdentity)
		case identity.SubjectExpression == "":
		case identity.Subject != "":
			c.Refuse(field.Forbidden(at.Child("subjectExpression"), "cannot be used together with subject"))
		default:
			subject.expression = c.Compile(at.Child("subjectExpression"), identity.SubjectExpression, celenv.Text)
			ignoredByKyverno(at.Child("subjectExpression"))
		}
		c.check(at.Child("subjectRegExp"), imagecheck.CheckRegExp(identity.SubjectRegExp))
		c.check(at.Child("issuerRegExp"), imagecheck.CheckRegExp(identity.IssuerRegExp))
		a.subjects = append(a.subjects, subject)
		a.fixed.Keyless.Identities = append(a.fixed.Keyless.Identities,
			policy.Identity{SubjectRegExp: identity.SubjectRegExp, Issuer: identity.Issuer, IssuerRegExp: identity.IssuerRegExp})
	}
}
