package policy

import (
	"context"
	"encoding/json"
)

// Images reads images from their registries, and verifies them.
type Images interface {
	// Inspect returns an error only if it could not find out, as when a registry is slow. The error wraps ErrNotFound if the
	// image does not exist. A missing or wrong signature is an answer.
	Inspect(ctx context.Context, query ImageQuery) (ImageAnswer, error)
}

// ImageQuery asks for an image's digest, and for its metadata or for what one attestor says of it.
//
// A caller that asks several things about a tag asks for its digest first, and names that digest from then on.
type ImageQuery struct {
	// Reference names the image by its tag, its digest or both. A digest wins.
	Reference string
	// RegistryAddresses is for the host in Reference, and AttestorAddresses for the hosts that the Attestor names.
	RegistryAddresses, AttestorAddresses Addresses
	Credentials                          ImageCredentials
	// Namespace is that of a namespaced policy, which may read no Secret elsewhere.
	Namespace string
	// NoCache asks the registry again.
	NoCache bool
	// ReuseTag lets a tag resolve as it did within the last minute. It is only for a caller that admits nothing, such as a
	// scan, or that pins the digest. Without it the registry is asked each time, so a moved tag is always seen.
	ReuseTag bool

	// Metadata asks for ImageAnswer.Metadata.
	Metadata bool
	// Attestor asks whether it signed the image or, with an Attestation, for the statements that it signed.
	Attestor *Attestor
	// Attestation is an in-toto predicate type or, for Notary, a referrer's artifact type.
	Attestation string
}

// Addresses says which addresses a host may have, beside those of --lookup-allow-registries.
type Addresses int

const (
	// ListedAddresses adds none. It is for namespaced policies, whose authors are tenants.
	ListedAddresses Addresses = iota
	// PublicAddresses is for a host that the requester chose. It adds every public address.
	PublicAddresses
	// AnyAddress is for a host that a cluster-wide policy names.
	AnyAddress
)

// MaxPullSecrets is how many of an object's pull Secrets are read.
const MaxPullSecrets = 32

// ImageCredentials are a policy's ways to log in to registries.
type ImageCredentials struct {
	// Secrets are named by the policy, and one that cannot be read is an error.
	Secrets []SecretName
	// PullSecrets are named by the object. Like the kubelet, Plimsoll goes on without one that cannot be read.
	PullSecrets []SecretName
	// Providers are default, amazon, azure, google and github.
	Providers []string
	// AllowInsecure permits plain HTTP and unverified certificates.
	AllowInsecure bool
}

// SecretName names a Secret. Without a namespace it is in that of a namespaced policy, or else in Plimsoll's.
type SecretName struct {
	Namespace, Name string
}

// Attestor is one signer. Exactly one of Key, Certificate, Keyless and Notary is set.
type Attestor struct {
	Key         *KeyAttestor
	Certificate *CertificateAttestor
	Keyless     *KeylessAttestor
	Notary      *NotaryAttestor

	// Annotations must be in the payload that this attestor signed.
	Annotations map[string]string
	// Repository holds the signatures, if they are not beside the image. TagPrefix goes before their tags.
	Repository, TagPrefix string
	// Algorithm is sha224, sha256, sha384 or sha512. Empty means sha256.
	Algorithm string
	// AnyPredicate lets any Sigstore bundle, such as a build's provenance, count as a signature. It is for the type
	// SigstoreBundle and for ImageValidatingPolicy.
	AnyPredicate bool
	Trust        SigstoreTrust
}

// KeyAttestor is a public key. Exactly one field is set.
type KeyAttestor struct {
	// PEM holds one key.
	PEM string
	// Secret holds it under cosign.pub.
	Secret *SecretName
	// KMS is a reference such as awskms://.
	KMS string
}

// CertificateAttestor holds PEM. Certificate alone is a key, with Chain it must chain, and Chain alone gives roots.
type CertificateAttestor struct {
	Certificate, Chain string
}

// KeylessAttestor accepts a certificate that has any of the identities and all of the extensions.
type KeylessAttestor struct {
	Identities []Identity
	// Extensions are keyed by OID or by a name such as githubWorkflowRef. Their values take wildcards.
	Extensions map[string]string
	// Roots, as PEM, replace Fulcio's.
	Roots string
}

// Identity matches a certificate if every field that is set does. The expressions are not anchored.
type Identity struct {
	Subject, SubjectRegExp string
	Issuer, IssuerRegExp   string
	// Wildcards lets Subject and Issuer have * and ?.
	Wildcards bool
}

// NotaryAttestor is a trust store, as PEM.
type NotaryAttestor struct {
	Certificates, TimestampCertificates string
}

// SigstoreTrust says which logs and timestamps a signature needs. What it leaves out comes from the trusted root.
type SigstoreTrust struct {
	RekorURL, RekorKey string
	IgnoreLog          bool
	CTLogKey           string
	IgnoreSCT          bool
	// TimestampChain, as PEM, demands an RFC 3161 timestamp.
	TimestampChain string
	// TrustedRoot is a trusted_root.json. Without it, TUFMirror and TUFRoot, a root.json, say where to get one.
	TrustedRoot, TUFMirror, TUFRoot string
}

// ImageAnswer must not be modified.
type ImageAnswer struct {
	// Digest is what the reference resolved to. All the rest is about that digest.
	Digest string
	// Metadata has the keys image, resolvedImage, registry, repository, identifier, tag, digest, manifest, configData and,
	// for a multi-platform image, imageIndex.
	Metadata map[string]any
	// Verified means that the attestor signed the image, or at least one statement. If it is false, Reason says why.
	Verified bool
	Reason   string
	// Statements are all that the attestor signed of the type that was asked for: whole in-toto statements whose subject is
	// the digest or, for Notary, the referrer's JSON.
	Statements []json.RawMessage
}
