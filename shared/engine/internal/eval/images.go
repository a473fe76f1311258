package eval

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Image returns an image's metadata from its registry.
func (r *Run) Image(reference string, credentials policy.ImageCredentials) (_ map[string]any, err error) {
	defer r.noteMissing(&err)
	query, err := r.PermitImageQuery(policy.ImageQuery{Reference: reference, Credentials: credentials, Metadata: true})
	if err != nil {
		return nil, err
	}
	answer, err := r.Env.Images.Inspect(r.Asking(), query)
	return answer.Metadata, err
}

// PermitImageQuery charges for a query, confines it and adds the object's pull secrets. Only what it returns may go to
// Env.Images. The caller sets AttestorAddresses as for a cluster-wide policy.
func (r *Run) PermitImageQuery(query policy.ImageQuery) (policy.ImageQuery, error) {
	if r.Env.Images == nil {
		return query, errors.New("image registry lookups are not enabled")
	}
	if err := r.chargeCall(nil); err != nil {
		return query, err
	}
	query.Credentials.PullSecrets = Once(r, findPullSecrets).names
	if err := r.Budget.Step(len(query.Credentials.PullSecrets)); err != nil {
		return query, err
	}
	if r.Policy.Namespace != "" {
		query.Namespace, query.RegistryAddresses, query.AttestorAddresses = r.Policy.Namespace, policy.ListedAddresses, policy.ListedAddresses
		return query, r.confineSecrets(query)
	}
	query.RegistryAddresses = policy.PublicAddresses
	if r.namesRegistryOf(query.Reference) {
		query.RegistryAddresses = policy.AnyAddress
	}
	if !namesHosts(query.Attestor) {
		query.AttestorAddresses = query.RegistryAddresses
	}
	return query, nil
}

// namesRegistryOf reports whether the policy's own text has the whole host of an image. It is not enough that a
// pattern matches, since a * can stand for the rest of a host.
func (r *Run) namesRegistryOf(reference string) bool {
	host, _, _ := strings.Cut(reference, "/")
	host = policy.CanonicalHost(host)
	names := func(call policy.Call) bool {
		return call.Registry && call.Origin != "" && policy.CanonicalHost(strings.TrimPrefix(call.Origin, "https://")) == host
	}
	return strings.Contains(reference, "/") &&
		(slices.ContainsFunc(r.Policy.Calls, names) || r.Rule.Effect != nil && slices.ContainsFunc(r.Rule.Effect.Calls, names))
}

func namesHosts(a *policy.Attestor) bool {
	return a != nil && (a.Repository != "" || a.Trust.RekorURL != "" || a.Trust.TUFMirror != "" || a.Key != nil && a.Key.KMS != "")
}

func (r *Run) confineSecrets(query policy.ImageQuery) error {
	secrets := slices.Concat(query.Credentials.Secrets, query.Credentials.PullSecrets)
	if a := query.Attestor; a != nil && a.Key != nil && a.Key.Secret != nil {
		secrets = append(secrets, *a.Key.Secret)
	}
	for _, secret := range secrets {
		if err := ConfineSecret(r.Policy.Namespace, secret); err != nil {
			return err
		}
	}
	return nil
}

// ConfineSecret refuses a Secret that is outside the namespace of a policy, if the policy has one.
func ConfineSecret(own string, secret policy.SecretName) error {
	if own != "" && secret.Namespace != "" && secret.Namespace != own {
		return fmt.Errorf("%w, %q: it cannot read secrets %s", ErrConfined, own, describeScope(secret.Namespace))
	}
	return nil
}

type pullSecrets struct{ names []policy.SecretName }

// findPullSecrets finds none for an object outside a namespace, whose requester would be naming Plimsoll's own Secrets.
func findPullSecrets(r *Run) *pullSecrets {
	found := &pullSecrets{}
	if !r.Request.IsNamespaced() {
		return found
	}
	spec := jsonvalue.Get(r.Request.Subject(), "spec")
	for _, pod := range []any{spec, jsonvalue.Get(spec, "template", "spec"), jsonvalue.Get(spec, "jobTemplate", "spec", "template", "spec")} {
		for _, secret := range jsonvalue.List(pod, "imagePullSecrets") {
			// An object must not make the query too large to send, since that error could be ignored. One name past
			// the limit lets the verifier say that some were left out.
			name := jsonvalue.String(secret, "name")
			if len(found.names) <= policy.MaxPullSecrets && name != "" && len(name) <= validation.DNS1123SubdomainMaxLength && !strings.ContainsAny(name, "/%") {
				found.names = append(found.names, policy.SecretName{Namespace: r.Request.Namespace, Name: name})
			}
		}
	}
	return found
}
