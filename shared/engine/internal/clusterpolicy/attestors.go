package clusterpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxAttestorDepth is how deep sets may be nested.
const maxAttestorDepth = 8

// demands are what an entry of verifyImages asks of an image, after substitution.
type demands struct {
	// query has what all the entry's questions share.
	query        policy.ImageQuery
	signatures   []attestorSet
	attestations []attestationDemand
}

type attestationDemand struct {
	predicateType string
	sets          []attestorSet
}

// attestorSet passes if count of its entries do.
type attestorSet struct {
	count   int
	entries []attestorEntry
}

// attestorEntry is one attestor, or else a nested set.
type attestorEntry struct {
	// path is its field in the entry of verifyImages, for messages.
	path      string
	attestor  *policy.Attestor
	addresses policy.Addresses
	nested    *attestorSet
}

// inherited is what an attestor takes from the blocks around it.
type inherited struct {
	signatureType           string
	annotations, extensions map[string]string
	// writtenRepository still has its variables.
	repository, writtenRepository string
	depth                         int
}

func (r *fieldReader) demands(w *kyverno.ImageVerification) *demands {
	d := &demands{query: policy.ImageQuery{Credentials: r.credentials(w.ImageRegistryCredentials), NoCache: w.UseCache != nil && !*w.UseCache}}
	outer := inherited{
		signatureType: w.Type, repository: r.text(w.Repository, "repository"), writtenRepository: w.Repository,
		annotations: r.pairs(nil, w.Annotations, "annotations", nil),
		extensions:  r.pairs(nil, w.AdditionalExtensions, "additionalExtensions", inWildcards),
	}
	d.signatures = r.attestorSets(w.Attestors, "attestors", outer)
	// The deprecated fields name who signed the attestations, if there are any, and else who signed the image.
	var deprecated []attestorSet
	if set, found := deprecatedAttestor(w); found {
		deprecated = []attestorSet{r.attestorSet(&set, indexed("attestors", len(w.Attestors)), outer)}
	}
	for i, attestation := range w.Attestations {
		at := indexed("attestations", i)
		demand := attestationDemand{
			predicateType: r.text(cmp.Or(attestation.Type, attestation.PredicateType), at+".type"),
			sets:          append(r.attestorSets(attestation.Attestors, at+".attestors", outer), deprecated...),
		}
		if len(demand.sets) == 0 {
			demand.sets = d.signatures
		}
		d.attestations = append(d.attestations, demand)
	}
	if len(w.Attestations) == 0 {
		d.signatures = append(d.signatures, deprecated...)
	}
	return d
}

func deprecatedAttestor(w *kyverno.ImageVerification) (set kyverno.AttestorSet, found bool) {
	if w.Key != "" {
		set.Entries = append(set.Entries, kyverno.Attestor{Keys: &kyverno.KeyAttestor{PublicKeys: w.Key}})
	}
	if w.Issuer != "" || w.Subject != "" || w.Roots != "" && w.Key == "" {
		set.Entries = append(set.Entries, kyverno.Attestor{Keyless: &kyverno.KeylessAttestor{Issuer: w.Issuer, Subject: w.Subject, Roots: w.Roots}})
	}
	return set, len(set.Entries) > 0
}

func (r *fieldReader) attestorSets(written []kyverno.AttestorSet, at string, outer inherited) (sets []attestorSet) {
	for i := range written {
		sets = append(sets, r.attestorSet(&written[i], indexed(at, i), outer))
	}
	return sets
}

func (r *fieldReader) attestorSet(w *kyverno.AttestorSet, at string, outer inherited) (set attestorSet) {
	if outer.depth++; outer.depth > maxAttestorDepth {
		r.refuse(at, fmt.Errorf("sets of attestors are nested more than %d deep", maxAttestorDepth))
		return set
	}
	mayGrow := false
	for i := range w.Entries {
		entry := &w.Entries[i]
		set.entries = append(set.entries, r.attestorEntries(entry, indexed(at+".entries", i), outer)...)
		mayGrow = mayGrow || entry.Keys != nil && r.isOpen(entry.Keys.PublicKeys)
	}
	set.count = cmp.Or(w.Count, len(set.entries))
	switch {
	case len(w.Entries) == 0:
		r.refuse(at+".entries", errors.New("a set needs an entry, or it would accept every image"))
	case w.Count < 0 || w.Count > max(len(set.entries), len(w.Entries)) && !mayGrow:
		r.refuse(at+".count", fmt.Errorf("must be from 1 to the number of entries, which is %d", len(set.entries)))
	}
	return set
}

// attestorEntries gives one entry for each key.
func (r *fieldReader) attestorEntries(w *kyverno.Attestor, at string, outer inherited) []attestorEntry {
	if r.compiler != nil {
		r.compiler.exactlyOne(r.root.Child(at), choice{"keys", w.Keys != nil}, choice{"certificates", w.Certificates != nil},
			choice{"keyless", w.Keyless != nil}, choice{"attestor", w.Attestor != nil})
	}
	outer.annotations = r.pairs(outer.annotations, w.Annotations, at+".annotations", nil)
	if w.Repository != "" {
		outer.repository, outer.writtenRepository = r.text(w.Repository, at+".repository"), w.Repository
	}
	a := policy.Attestor{
		Annotations: outer.annotations, Repository: outer.repository, AnyPredicate: outer.signatureType == "SigstoreBundle",
		Algorithm: r.checked(w.SignatureAlgorithm, at+".signatureAlgorithm", nil, imagecheck.CheckAlgorithm),
	}
	var logs kyverno.Logs
	switch isNotary := outer.signatureType == "Notary"; {
	case w.Attestor != nil:
		return []attestorEntry{{path: at + ".attestor", nested: new(r.attestorSet(w.Attestor, at+".attestor", outer))}}
	case w.Certificates != nil:
		at, logs = at+".certificates", w.Certificates.Logs
		r.certificates(&a, w.Certificates, at, isNotary)
	case isNotary:
		r.refuse(at, errors.New("the type Notary takes only certificates"))
	case w.Keyless != nil:
		at, logs = at+".keyless", w.Keyless.Logs
		a.Keyless = r.keyless(w.Keyless, at, outer.extensions)
	case w.Keys != nil:
		at, logs = at+".keys", w.Keys.Logs
	}
	hosts := []string{outer.writtenRepository}
	if logs.Rekor != nil {
		hosts = append(hosts, logs.Rekor.URL)
	}
	if a.Trust = r.trust(logs, at); a.Notary != nil {
		a.Notary.TimestampCertificates, a.Trust = a.Trust.TimestampChain, policy.SigstoreTrust{}
	}
	if w.Keys == nil {
		return []attestorEntry{{path: at, attestor: &a, addresses: imagecheck.AddressesOf(hosts...)}}
	}
	return r.keyEntries(a, w.Keys, at, hosts)
}

func (r *fieldReader) keyEntries(a policy.Attestor, w *kyverno.KeyAttestor, at string, hosts []string) (entries []attestorEntry) {
	// Kyverno's CRDs fill in sha256 in both places, so that value says nothing.
	if own := r.checked(w.SignatureAlgorithm, at+".signatureAlgorithm", nil, imagecheck.CheckAlgorithm); a.Algorithm == "" || a.Algorithm == "sha256" {
		a.Algorithm = cmp.Or(own, a.Algorithm)
	}
	written, keyAt, guard := w.KMS, at+".kms", template.Guard(nil)
	switch {
	case w.PublicKeys != "":
		written, keyAt = w.PublicKeys, at+".publicKeys"
	case w.Secret != nil:
		written, keyAt, guard = "k8s://"+strings.TrimPrefix(w.Secret.Namespace+"/", "/")+w.Secret.Name, at+".secret", inSecretName
	case w.KMS == "":
		r.refuse(at, errors.New("one of publicKeys, secret and kms is needed"))
		return nil
	}
	text := r.guarded(written, keyAt, guard)
	if r.isOpen(text) {
		return []attestorEntry{{}}
	}
	keys, err := imagecheck.Keys(text)
	r.refuse(keyAt, err)
	for _, key := range keys {
		entry := attestorEntry{path: at, attestor: new(a), addresses: imagecheck.AddressesOf(hosts...)}
		entry.attestor.Key = &key
		if key.KMS != "" {
			entry.addresses = imagecheck.AddressesOf(append(hosts, written)...)
		}
		if key.Secret != nil {
			r.refuse(keyAt, r.confine(*key.Secret))
		}
		entries = append(entries, entry)
	}
	return entries
}

func (r *fieldReader) certificates(a *policy.Attestor, w *kyverno.CertificateAttestor, at string, isNotary bool) {
	certificate, chain := r.text(w.Cert, at+".cert"), r.text(w.CertChain, at+".certChain")
	switch {
	case w.Cert == "" && w.CertChain == "":
		r.refuse(at, errors.New("cert or certChain is needed"))
	case isNotary:
		a.Notary = &policy.NotaryAttestor{Certificates: strings.TrimSpace(certificate + "\n" + chain)}
	default:
		a.Certificate = &policy.CertificateAttestor{Certificate: certificate, Chain: chain}
	}
}

func (r *fieldReader) keyless(w *kyverno.KeylessAttestor, at string, extensions map[string]string) *policy.KeylessAttestor {
	if w.Subject+w.SubjectRegExp+w.Issuer+w.IssuerRegExp == "" {
		r.refuse(at, imagecheck.ErrNoIdentity)
	}
	identity := policy.Identity{
		Subject: r.guarded(w.Subject, at+".subject", inWildcards), Issuer: r.guarded(w.Issuer, at+".issuer", inWildcards), Wildcards: true,
		SubjectRegExp: r.checked(w.SubjectRegExp, at+".subjectRegExp", inRegExp, imagecheck.CheckRegExp),
		IssuerRegExp:  r.checked(w.IssuerRegExp, at+".issuerRegExp", inRegExp, imagecheck.CheckRegExp),
	}
	identities := []policy.Identity{identity}
	if identity.Subject != "" && identity.SubjectRegExp != "" {
		// Either may match.
		identities = append(identities, identity)
		identities[0].SubjectRegExp, identities[1].Subject = "", ""
	}
	return &policy.KeylessAttestor{
		Identities: identities, Roots: r.text(w.Roots, at+".roots"),
		Extensions: r.pairs(extensions, w.AdditionalExtensions, at+".additionalExtensions", inWildcards),
	}
}

func (r *fieldReader) trust(w kyverno.Logs, at string) (trust policy.SigstoreTrust) {
	if log := w.Rekor; log != nil {
		trust.RekorURL, trust.RekorKey, trust.IgnoreLog = r.text(log.URL, at+".rekor.url"), r.text(log.PubKey, at+".rekor.pubkey"), log.IgnoreTlog
	}
	if log := w.CTLog; log != nil {
		trust.CTLogKey, trust.TimestampChain = r.text(log.PubKey, at+".ctlog.pubkey"), r.text(log.TSACertChain, at+".ctlog.tsaCertChain")
		trust.IgnoreSCT = log.IgnoreSCT
	}
	return trust
}
