package kyverno

// ImageVerification says who must have signed some images, and what they must have attested.
// Its text may hold variables.
type ImageVerification struct {
	// ImageReferences select images, with the wildcards * and ?.
	ImageReferences []string `json:"imageReferences,omitempty"`
	// SkipImageReferences take images out of those selected.
	SkipImageReferences []string `json:"skipImageReferences,omitempty"`
	// Type is Cosign (the default), SigstoreBundle or Notary. The first two find the same signatures.
	Type string `json:"type,omitempty"`
	// CosignOCI11 has no effect, because referrers are always searched.
	CosignOCI11 bool `json:"cosignOCI11,omitempty"`
	// FailureAction is Audit or Enforce. Enforce in one entry covers the whole rule.
	FailureAction string `json:"failureAction,omitempty"`

	// Attestors are sets of signers. Every set must have signed the image.
	Attestors []AttestorSet `json:"attestors,omitempty"`
	// Attestations are signed statements that the image must have.
	Attestations []Attestation `json:"attestations,omitempty"`
	// Validate runs last, on the attestations that have a name.
	Validate *ImageValidation `json:"validate,omitempty"`
	// Repository holds the signatures, if they are not beside the image.
	Repository               string                    `json:"repository,omitempty"`
	ImageRegistryCredentials *ImageRegistryCredentials `json:"imageRegistryCredentials,omitempty"`

	// MutateDigest adds the verified digest to the image. It is on unless set to false, and needs Enforce.
	MutateDigest *bool `json:"mutateDigest,omitempty"`
	// VerifyDigest fails an image that has no digest. It is on unless set to false.
	VerifyDigest *bool `json:"verifyDigest,omitempty"`
	// Required, unless set to false, starts the message of a failed validation with "unverified image".
	Required *bool `json:"required,omitempty"`
	// UseCache, if set to false, asks the registry again for every request.
	UseCache *bool `json:"useCache,omitempty"`

	// Image is an older way to write one of imageReferences.
	Image string `json:"image,omitempty"`
	// Key is an older way to write an attestor with publicKeys.
	Key string `json:"key,omitempty"`
	// Issuer is an older way to write that field of a keyless attestor.
	Issuer string `json:"issuer,omitempty"`
	// Subject is an older way to write that field of a keyless attestor.
	Subject string `json:"subject,omitempty"`
	// Roots is an older way to write that field of a keyless attestor.
	Roots string `json:"roots,omitempty"`
	// Annotations are added to those of every attestor.
	Annotations map[string]string `json:"annotations,omitempty"`
	// AdditionalExtensions are added to those of every keyless attestor.
	AdditionalExtensions map[string]string `json:"additionalExtensions,omitempty"`
}

// AttestorSet is some signers, of which a number must have signed.
type AttestorSet struct {
	// Count is how many entries must verify. Without it, all must.
	Count   int        `json:"count,omitempty"`
	Entries []Attestor `json:"entries,omitempty"`
}

// Attestor has exactly one of keys, certificates, keyless and attestor.
type Attestor struct {
	Keys         *KeyAttestor         `json:"keys,omitempty"`
	Certificates *CertificateAttestor `json:"certificates,omitempty"`
	Keyless      *KeylessAttestor     `json:"keyless,omitempty"`
	// Attestor nests another set.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Attestor *AttestorSet `json:"attestor,omitempty"`

	// Annotations must be in the payload that this attestor signed.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Repository holds this attestor's signatures.
	Repository string `json:"repository,omitempty"`
	// SignatureAlgorithm is sha224, sha256 (the default), sha384 or sha512.
	SignatureAlgorithm string `json:"signatureAlgorithm,omitempty"`
}

// KeyAttestor uses the first that is set of publicKeys, secret and kms.
type KeyAttestor struct {
	// PublicKeys is PEM, in which each key counts as an entry of the set, or k8s://NAMESPACE/NAME, or a KMS reference.
	PublicKeys string `json:"publicKeys,omitempty"`
	// Secret holds the key under cosign.pub.
	Secret *SecretReference `json:"secret,omitempty"`
	// KMS starts with awskms://, gcpkms://, azurekms:// or hashivault://.
	KMS string `json:"kms,omitempty"`
	// SignatureAlgorithm counts unless the attestor's own names another than sha256.
	SignatureAlgorithm string `json:"signatureAlgorithm,omitempty"`

	Logs `json:",inline"`
}

// SecretReference names a Secret.
type SecretReference struct {
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// CertificateAttestor holds PEM. For Notary, both fields together are the trust store.
type CertificateAttestor struct {
	// Cert has the signer's key.
	Cert string `json:"cert,omitempty"`
	// CertChain is what cert must chain to or, without cert, what the signature's own certificate must.
	CertChain string `json:"certChain,omitempty"`

	Logs `json:",inline"`
}

// KeylessAttestor is an identity in a short-lived certificate. It needs a subject or an issuer.
type KeylessAttestor struct {
	// Subject may hold wildcards. Beside subjectRegExp, either may match.
	Subject       string `json:"subject,omitempty"`
	SubjectRegExp string `json:"subjectRegExp,omitempty"`
	// Issuer may hold wildcards. Beside issuerRegExp, both must match.
	Issuer       string `json:"issuer,omitempty"`
	IssuerRegExp string `json:"issuerRegExp,omitempty"`
	// Roots, as PEM, replace those of Fulcio.
	Roots string `json:"roots,omitempty"`
	// AdditionalExtensions are keyed by OID or by a name such as githubWorkflowRef. Values may hold wildcards.
	AdditionalExtensions map[string]string `json:"additionalExtensions,omitempty"`

	Logs `json:",inline"`
}

// Logs says which transparency logs and timestamps a signature needs.
type Logs struct {
	Rekor *Rekor `json:"rekor,omitempty"`
	CTLog *CTLog `json:"ctlog,omitempty"`
}

// Rekor is the log of signatures.
type Rekor struct {
	URL string `json:"url,omitempty"`
	// PubKey is the log's key, as PEM.
	PubKey string `json:"pubkey,omitempty"`
	// IgnoreTlog accepts a signature that is in no log.
	IgnoreTlog bool `json:"ignoreTlog,omitempty"`
}

// CTLog is the log of certificates.
type CTLog struct {
	// PubKey is the log's key, as PEM.
	PubKey string `json:"pubkey,omitempty"`
	// IgnoreSCT accepts a certificate that is in no log.
	IgnoreSCT bool `json:"ignoreSCT,omitempty"`
	// TSACertChain, as PEM, demands a timestamp from that authority.
	TSACertChain string `json:"tsaCertChain,omitempty"`
}

// Attestation is a type of signed statement about an image.
type Attestation struct {
	// Type is an in-toto predicate type or, for Notary, an artifact type.
	Type string `json:"type,omitempty"`
	// PredicateType is an older name of type.
	PredicateType string `json:"predicateType,omitempty"`
	// Name makes the first predicate a variable for validate.
	Name string `json:"name,omitempty"`
	// Attestors must have signed the statement. Without them, those of the image must.
	Attestors []AttestorSet `json:"attestors,omitempty"`
	// Conditions are blocks of any and all. Each must hold for every statement, whose predicate's fields are variables.
	Conditions []JSON `json:"conditions,omitempty"`
}

// ImageValidation fails an image by its attestations.
type ImageValidation struct {
	// Message explains a failure. It may hold variables.
	Message string `json:"message,omitempty"`
	Deny    *Deny  `json:"deny,omitempty"`
}

// ImageRegistryCredentials are used beside the object's imagePullSecrets.
type ImageRegistryCredentials struct {
	// Secrets are NAME or NAMESPACE/NAME. A bare name is in Plimsoll's namespace, or in that of a namespaced policy.
	Secrets []string `json:"secrets,omitempty"`
	// Providers are picked from default, amazon, azure, google and github.
	Providers []string `json:"providers,omitempty"`
	// AllowInsecureRegistry permits plain HTTP and unverified certificates.
	AllowInsecureRegistry bool `json:"allowInsecureRegistry,omitempty"`
}
