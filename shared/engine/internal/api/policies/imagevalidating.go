package policies

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ImageValidatingPolicy checks the signatures and attestations of images with CEL expressions.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ivpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditionStatus.ready"
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditionStatus.message"
type ImageValidatingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy as its author wrote it.
	Spec ImageValidatingSpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status Status `json:"status,omitzero"`
}

// NamespacedImageValidatingPolicy is an ImageValidatingPolicy that sees only its own namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=nivpol,categories=kyverno
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditionStatus.ready"
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditionStatus.message"
type NamespacedImageValidatingPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy as its author wrote it.
	Spec ImageValidatingSpec `json:"spec"`
	// Status says whether the policy is in force.
	// +optional
	Status Status `json:"status,omitzero"`
}

// ImageValidatingSpec is a ValidatingSpec whose expressions also have images, attestors and attestations.
type ImageValidatingSpec struct {
	ValidatingSpec `json:",inline"`

	// MatchImageReferences selects the images that match any entry. None selects them all.
	MatchImageReferences []ImageMatch `json:"matchImageReferences,omitempty"`
	// Images adds lists to the images variable. Their images are never pinned.
	Images []ImageList `json:"images,omitempty"`
	// Attestors are the signers that expressions name as attestors.<name>.
	Attestors []Attestor `json:"attestors,omitempty"`
	// Attestations are the types of statement that expressions name as attestations.<name>.
	Attestations []Attestation `json:"attestations,omitempty"`
	// Credentials are used beside the object's imagePullSecrets.
	Credentials *Credentials `json:"credentials,omitempty"`
	// ValidationConfigurations are the checks that need no expression.
	ValidationConfigurations *ImageChecks `json:"validationConfigurations,omitempty"`
}

// ImageMatch has exactly one field set.
type ImageMatch struct {
	// Glob has the wildcards * and ?.
	Glob string `json:"glob,omitempty"`
	// Expression gives a bool. It has the image as ref.
	Expression string `json:"expression,omitempty"`
}

// ImageList finds images in an object.
type ImageList struct {
	// Name is the list's key in the images variable.
	Name string `json:"name"`
	// Expression gives a list of strings.
	Expression string `json:"expression"`
}

// ImageChecks are each on unless set to false.
type ImageChecks struct {
	// MutateDigest adds the digest to each image that is selected.
	MutateDigest *bool `json:"mutateDigest,omitempty"`
	// VerifyDigest fails an image that has no digest.
	VerifyDigest *bool `json:"verifyDigest,omitempty"`
	// Required fails an image that no policy's expressions have verified.
	Required *bool `json:"required,omitempty"`
}

// Credentials are ways to log in to registries.
type Credentials struct {
	// Secrets are NAME or NAMESPACE/NAME. A bare name is in Plimsoll's namespace, or in that of a namespaced policy.
	Secrets []string `json:"secrets,omitempty"`
	// Providers are picked from default, amazon, azure, google and github.
	Providers []string `json:"providers,omitempty"`
	// AllowInsecureRegistry permits plain HTTP and unverified certificates.
	AllowInsecureRegistry bool `json:"allowInsecureRegistry,omitempty"`
}

// Attestor is a signer, with exactly one of cosign and notary.
type Attestor struct {
	Name   string  `json:"name"`
	Cosign *Cosign `json:"cosign,omitempty"`
	Notary *Notary `json:"notary,omitempty"`
}

// Text is given either as it is, or by an expression.
type Text struct {
	Value      string `json:"value,omitempty"`
	Expression string `json:"expression,omitempty"`
}

// Notary is a trust store.
type Notary struct {
	// Certs are the roots of signers, as PEM.
	Certs *Text `json:"certs,omitempty"`
	// TSACerts are the roots of timestamp authorities, as PEM.
	TSACerts *Text `json:"tsaCerts,omitempty"`
}

// Cosign has exactly one of key, certificate and keyless.
type Cosign struct {
	Key         *Key         `json:"key,omitempty"`
	Certificate *Certificate `json:"certificate,omitempty"`
	Keyless     *Keyless     `json:"keyless,omitempty"`

	// Annotations must be in the payload that this attestor signed.
	Annotations map[string]string `json:"annotations,omitempty"`
	Source      *SignatureSource  `json:"source,omitempty"`
	CTLog       *CTLog            `json:"ctlog,omitempty"`
	TUF         *TUF              `json:"tuf,omitempty"`
	// TrustedRoot is a trusted_root.json, which is then not fetched.
	TrustedRoot *Text `json:"trustedRoot,omitempty"`
}

// Key has exactly one of data, expression and kms.
type Key struct {
	// Data is PEM, of which any key may have signed, or k8s://NAMESPACE/NAME.
	Data string `json:"data,omitempty"`
	// Expression gives what data would hold.
	Expression string `json:"expression,omitempty"`
	// KMS starts with awskms://, gcpkms://, azurekms:// or hashivault://.
	KMS string `json:"kms,omitempty"`
	// HashAlgorithm is sha224, sha256 (the default), sha384 or sha512.
	HashAlgorithm string `json:"hashAlgorithm,omitempty"`
}

// Certificate holds PEM.
type Certificate struct {
	// Cert has the signer's key.
	Cert *Text `json:"cert,omitempty"`
	// CertChain is what cert must chain to or, without cert, what the signature's own certificate must.
	CertChain *Text `json:"certChain,omitempty"`
}

// Keyless accepts a short-lived certificate.
type Keyless struct {
	// Identities are those of which the certificate must have one.
	Identities []Identity `json:"identities"`
	// Roots, as PEM, replace those of Fulcio.
	Roots string `json:"roots,omitempty"`
	// AdditionalExtensions are keyed by OID or by a name such as githubWorkflowRef. Values may hold wildcards.
	AdditionalExtensions map[string]string `json:"additionalExtensions,omitempty"`
}

// Identity matches if every field that is set does. There are no wildcards, and regular expressions are not anchored.
type Identity struct {
	Subject       string `json:"subject,omitempty"`
	SubjectRegExp string `json:"subjectRegExp,omitempty"`
	// SubjectExpression gives the exact subject.
	SubjectExpression string `json:"subjectExpression,omitempty"`
	Issuer            string `json:"issuer,omitempty"`
	IssuerRegExp      string `json:"issuerRegExp,omitempty"`
}

// SignatureSource says where signatures are.
type SignatureSource struct {
	// Repository holds them, if they are not beside the image.
	Repository string `json:"repository,omitempty"`
	// TagPrefix goes before their tags.
	TagPrefix string `json:"tagPrefix,omitempty"`
	// PullSecrets are added to the policy's credentials.
	PullSecrets []SecretName `json:"PullSecrets,omitempty"`
}

// SecretName names a Secret in Plimsoll's namespace, or in that of a namespaced policy.
type SecretName struct {
	Name string `json:"name,omitempty"`
}

// CTLog says which transparency logs and timestamps a signature needs.
type CTLog struct {
	// URL is Rekor's.
	URL string `json:"url,omitempty"`
	// RekorPubKey is the key of the log of signatures, as PEM.
	RekorPubKey string `json:"rekorPubKey,omitempty"`
	// CTLogPubKey is the key of the log of certificates, as PEM.
	CTLogPubKey string `json:"ctLogPubKey,omitempty"`
	// TSACertChain, as PEM, demands a timestamp from that authority.
	TSACertChain string `json:"tsaCertChain,omitempty"`
	// InsecureIgnoreTlog accepts a signature that is in no log.
	InsecureIgnoreTlog bool `json:"insecureIgnoreTlog,omitempty"`
	// InsecureIgnoreSCT accepts a certificate that is in no log.
	InsecureIgnoreSCT bool `json:"insecureIgnoreSCT,omitempty"`
}

// TUF is a repository of trust roots.
type TUF struct {
	// Mirror is its URL.
	Mirror string   `json:"mirror,omitempty"`
	Root   *TUFRoot `json:"root,omitempty"`
}

// TUFRoot is the root.json that trust in a repository starts from.
type TUFRoot struct {
	// Data is the file, as it is or in base64.
	Data string `json:"data,omitempty"`
	// Path is refused, because a policy reads no files.
	Path string `json:"path,omitempty"`
}

// Attestation has exactly one of intoto and referrer.
type Attestation struct {
	Name string `json:"name"`
	// InToto is for cosign attestors. Its type is a predicate type, or a short name such as vuln.
	InToto *AttestationType `json:"intoto,omitempty"`
	// Referrer is for Notary attestors. Its type is an artifact type.
	Referrer *AttestationType `json:"referrer,omitempty"`
}

// AttestationType selects statements.
type AttestationType struct {
	Type string `json:"type"`
}
