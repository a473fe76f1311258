// Package imagewire converts between the image types of package policy and the messages of plimsoll.image.v1.
package imagewire

import (
	imagev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/image/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// MaxQueryBytes bounds the encoded query.
	MaxQueryBytes = 1 << 20
	// MaxAnswerBytes bounds the encoded answer.
	MaxAnswerBytes = 16 << 20
	// EnvelopeBytes is more than a request or response adds to them.
	EnvelopeBytes = 1 << 10
)

// EncodeQuery returns a message that shares the query's maps and lists.
func EncodeQuery(q policy.ImageQuery) *imagev1.Query {
	return &imagev1.Query{
		Reference:         q.Reference,
		RegistryAddresses: imagev1.Addresses(q.RegistryAddresses), AttestorAddresses: imagev1.Addresses(q.AttestorAddresses),
		Credentials: &imagev1.Credentials{
			Secrets: each(q.Credentials.Secrets, encodeSecret), PullSecrets: each(q.Credentials.PullSecrets, encodeSecret),
			Providers: q.Credentials.Providers, AllowInsecure: q.Credentials.AllowInsecure,
		},
		Namespace: q.Namespace, NoCache: q.NoCache, ReuseTag: q.ReuseTag,
		Metadata: q.Metadata, Attestor: encodeAttestor(q.Attestor), Attestation: q.Attestation,
	}
}

// DecodeQuery undoes EncodeQuery.
func DecodeQuery(q *imagev1.Query) policy.ImageQuery {
	c := q.GetCredentials()
	return policy.ImageQuery{
		Reference:         q.GetReference(),
		RegistryAddresses: policy.Addresses(q.GetRegistryAddresses()), AttestorAddresses: policy.Addresses(q.GetAttestorAddresses()),
		Credentials: policy.ImageCredentials{
			Secrets: each(c.GetSecrets(), decodeSecret), PullSecrets: each(c.GetPullSecrets(), decodeSecret),
			Providers: c.GetProviders(), AllowInsecure: c.GetAllowInsecure(),
		},
		Namespace: q.GetNamespace(), NoCache: q.GetNoCache(), ReuseTag: q.GetReuseTag(),
		Metadata: q.GetMetadata(), Attestor: decodeAttestor(q.GetAttestor()), Attestation: q.GetAttestation(),
	}
}

func encodeAttestor(a *policy.Attestor) *imagev1.Attestor {
	if a == nil {
		return nil
	}
	t := a.Trust
	m := &imagev1.Attestor{
		Annotations: a.Annotations, Repository: a.Repository, TagPrefix: a.TagPrefix, Algorithm: a.Algorithm, AnyPredicate: a.AnyPredicate,
		Trust: &imagev1.SigstoreTrust{
			RekorUrl: t.RekorURL, RekorKey: t.RekorKey, IgnoreLog: t.IgnoreLog, CtLogKey: t.CTLogKey, IgnoreSct: t.IgnoreSCT,
			TimestampChain: t.TimestampChain, TrustedRoot: t.TrustedRoot, TufMirror: t.TUFMirror, TufRoot: t.TUFRoot,
		},
	}
	if k := a.Key; k != nil {
		m.Key = &imagev1.KeyAttestor{Pem: k.PEM, Kms: k.KMS}
		if k.Secret != nil {
			m.Key.Secret = encodeSecret(*k.Secret)
		}
	}
	if c := a.Certificate; c != nil {
		m.Certificate = &imagev1.CertificateAttestor{Certificate: c.Certificate, Chain: c.Chain}
	}
	if k := a.Keyless; k != nil {
		m.Keyless = &imagev1.KeylessAttestor{Identities: each(k.Identities, encodeIdentity), Extensions: k.Extensions, Roots: k.Roots}
	}
	if n := a.Notary; n != nil {
		m.Notary = &imagev1.NotaryAttestor{Certificates: n.Certificates, TimestampCertificates: n.TimestampCertificates}
	}
	return m
}

func decodeAttestor(m *imagev1.Attestor) *policy.Attestor {
	if m == nil {
		return nil
	}
	t := m.GetTrust()
	a := &policy.Attestor{
		Annotations: m.GetAnnotations(), Repository: m.GetRepository(), TagPrefix: m.GetTagPrefix(), Algorithm: m.GetAlgorithm(), AnyPredicate: m.GetAnyPredicate(),
		Trust: policy.SigstoreTrust{
			RekorURL: t.GetRekorUrl(), RekorKey: t.GetRekorKey(), IgnoreLog: t.GetIgnoreLog(), CTLogKey: t.GetCtLogKey(), IgnoreSCT: t.GetIgnoreSct(),
			TimestampChain: t.GetTimestampChain(), TrustedRoot: t.GetTrustedRoot(), TUFMirror: t.GetTufMirror(), TUFRoot: t.GetTufRoot(),
		},
	}
	if k := m.GetKey(); k != nil {
		a.Key = &policy.KeyAttestor{PEM: k.GetPem(), KMS: k.GetKms()}
		if k.GetSecret() != nil {
			a.Key.Secret = new(decodeSecret(k.GetSecret()))
		}
	}
	if c := m.GetCertificate(); c != nil {
		a.Certificate = &policy.CertificateAttestor{Certificate: c.GetCertificate(), Chain: c.GetChain()}
	}
	if k := m.GetKeyless(); k != nil {
		a.Keyless = &policy.KeylessAttestor{Identities: each(k.GetIdentities(), decodeIdentity), Extensions: k.GetExtensions(), Roots: k.GetRoots()}
	}
	if n := m.GetNotary(); n != nil {
		a.Notary = &policy.NotaryAttestor{Certificates: n.GetCertificates(), TimestampCertificates: n.GetTimestampCertificates()}
	}
	return a
}

func encodeIdentity(i policy.Identity) *imagev1.Identity {
	return &imagev1.Identity{Subject: i.Subject, SubjectRegExp: i.SubjectRegExp, Issuer: i.Issuer, IssuerRegExp: i.IssuerRegExp, Wildcards: i.Wildcards}
}

func decodeIdentity(i *imagev1.Identity) policy.Identity {
	return policy.Identity{
		Subject: i.GetSubject(), SubjectRegExp: i.GetSubjectRegExp(), Issuer: i.GetIssuer(), IssuerRegExp: i.GetIssuerRegExp(), Wildcards: i.GetWildcards(),
	}
}

func encodeSecret(s policy.SecretName) *imagev1.SecretName {
	return &imagev1.SecretName{Namespace: s.Namespace, Name: s.Name}
}

func decodeSecret(s *imagev1.SecretName) policy.SecretName {
	return policy.SecretName{Namespace: s.GetNamespace(), Name: s.GetName()}
}

func each[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}
