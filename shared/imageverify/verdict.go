package imageverify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/sigstore-go/pkg/root"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/evidence"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/login"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/memo"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/notary"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/registry"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/sigstore"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/trust"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// verification is an inspection that has an attestor.
type verification struct {
	*inspection
	attestor *policy.Attestor
	// key is that of a KeyAttestor, as PEM.
	key string
	// signatures is the repository that holds them.
	signatures registry.Access

	mu sync.Mutex // guards root
	// root is set once a signature needs it. All the others then get the same.
	root *trust.Root
}

func (i *inspection) verdict(ctx context.Context) (verdict *fact, err error) {
	v := &verification{inspection: i, attestor: i.query.Attestor, signatures: i.access}
	if err := checkKind(v.attestor); err != nil {
		return v.invalid(err), nil
	}
	if v.attestor.Key != nil {
		if v.key, err = v.publicKey(ctx, v.attestor.Key); err != nil {
			return nil, err
		}
	}
	if v.attestor.Repository != "" {
		elsewhere, err := v.parse(v.attestor.Repository)
		if err != nil || !elsewhere.isBare {
			return v.invalid(fmt.Errorf("%.300q is not the name of a repository", v.attestor.Repository)), nil
		}
		if v.signatures, err = v.accessTo(ctx, elsewhere, v.query.AttestorAddresses); err != nil {
			return nil, err
		}
	}
	parts := v.signatures.AddTo(v.access.AddTo(make(memo.Parts, 0, 1024).Text("verdict")))
	parts = parts.Text(v.digest.String(), v.query.Attestation, v.key).Number(int(v.query.AttestorAddresses))
	return v.fact(ctx, addAttestor(parts, v.attestor).Key(), v.load)
}

// invalid is a refusal and not an error, so that a policy's failurePolicy cannot turn a slip into an allow.
func (v *verification) invalid(cause error) *fact {
	return &fact{reason: fmt.Sprintf("the attestor for %s is not valid: %.500s", v.name.pinned(v.digest), cause)}
}

func checkKind(attestor *policy.Attestor) error {
	if count(attestor.Key != nil, attestor.Certificate != nil, attestor.Keyless != nil, attestor.Notary != nil) != 1 {
		return errors.New("it must be exactly one of a key, a certificate, keyless and Notary")
	}
	if key := attestor.Key; key != nil && count(key.PEM != "", key.Secret != nil, key.KMS != "") != 1 {
		return errors.New("its key must be exactly one of PEM, a Secret and a KMS reference")
	}
	return nil
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func (v *verification) publicKey(ctx context.Context, key *policy.KeyAttestor) (string, error) {
	secretName, isSecret := strings.CutPrefix(key.KMS, "k8s://")
	switch {
	case key.PEM != "":
		return key.PEM, nil
	case key.Secret != nil:
		return v.logins.PublicKey(ctx, *key.Secret, v.query.Namespace)
	case isSecret:
		return v.logins.PublicKey(ctx, login.ParseSecretName(secretName), v.query.Namespace)
	case v.query.Namespace != "" && !v.local:
		return "", errors.New("a namespaced policy may not use a key service, which Plimsoll reads with its own rights")
	}
	return v.clouds.PublicKey(ctx, key.KMS)
}

// addAttestor adds every field but those that only say where the key and the signatures are.
func addAttestor(parts memo.Parts, a *policy.Attestor) memo.Parts {
	parts = parts.Flag(a.Key != nil, a.Certificate != nil, a.Keyless != nil, a.Notary != nil, a.AnyPredicate, a.Trust.IgnoreLog, a.Trust.IgnoreSCT).
		Text(a.TagPrefix, a.Algorithm, a.Trust.RekorURL, a.Trust.RekorKey, a.Trust.CTLogKey, a.Trust.TimestampChain).
		Text(a.Trust.TrustedRoot, a.Trust.TUFMirror, a.Trust.TUFRoot).Map(a.Annotations)
	if a.Key != nil {
		parts = parts.Text(a.Key.KMS)
	}
	if a.Certificate != nil {
		parts = parts.Text(a.Certificate.Certificate, a.Certificate.Chain)
	}
	if a.Notary != nil {
		parts = parts.Text(a.Notary.Certificates, a.Notary.TimestampCertificates)
	}
	if a.Keyless != nil {
		parts = parts.Text(a.Keyless.Roots).Map(a.Keyless.Extensions)
		for _, identity := range a.Keyless.Identities {
			parts = parts.Text(identity.Subject, identity.SubjectRegExp, identity.Issuer, identity.IssuerRegExp).Flag(identity.Wildcards)
		}
	}
	return parts
}

func (v *verification) load(ctx context.Context) (memo.Loaded[*fact], error) {
	v.metrics.misses.Inc()
	verdict, finding, err := v.judge(ctx)
	if err != nil {
		return memo.Loaded[*fact]{}, err
	}
	if verdict.reason != "" {
		return memo.Loaded[*fact]{Value: verdict, Bytes: int64(len(verdict.reason)), Lifetime: min(memo.Briefly, v.lifetime)}, nil
	}
	verdict.statements = finding.Statements
	finding.ExpireBy(time.Now().Add(v.lifetime))
	return memo.Loaded[*fact]{Value: verdict, Bytes: finding.Bytes(), Lifetime: time.Until(finding.Until)}, nil
}

func (v *verification) judge(ctx context.Context) (verdict *fact, finding evidence.Finding, err error) {
	examine, err := v.examiner()
	if err != nil {
		return v.invalid(err), finding, nil
	}
	image := v.name.pinned(v.digest)
	manifest, err := v.repository().Manifest(ctx, v.digest)
	if err == nil {
		_, err = registry.Decode[struct{}](manifest.Data)
	}
	if err = imageError(err); errors.Is(err, registry.ErrDamaged) {
		return &fact{reason: fmt.Sprintf("the manifest of %s is damaged: %.300s", image, err)}, finding, nil
	}
	if err != nil {
		return nil, finding, err
	}
	finding = examine(ctx, v.registries.Repository(v.signatures, v.query.NoCache), evidence.DescriptorOf(manifest), v.query.Attestation)
	verdict = &fact{}
	// A root that the policy itself holds is in the key, and would only take up memory here.
	if v.attestor.Trust.TrustedRoot == "" {
		verdict.root = v.root
	}
	verdict.reason, err = finding.Conclude(image, v.query.Attestation)
	return verdict, finding, err
}

type examiner func(ctx context.Context, from *registry.Repository, image ocispec.Descriptor, attestation string) evidence.Finding

func (v *verification) examiner() (examiner, error) {
	client := func(host string) *http.Client {
		return v.guard.Client(guard.Reach{Host: host, Addresses: v.query.AttestorAddresses})
	}
	if v.attestor.Notary != nil {
		attestor, err := notary.New(v.attestor, client(""))
		return attestor.Examine, err
	}
	attestor, err := sigstore.New(sigstore.Config{Attestor: v.attestor, KeyPEM: v.key, TrustedRoot: v.trustedRoot, Client: client})
	return attestor.Examine, err
}

func (v *verification) trustedRoot(ctx context.Context) (material root.TrustedMaterial, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.root == nil {
		v.root, err = v.roots.Get(ctx, &v.attestor.Trust, v.query.AttestorAddresses)
	}
	return v.root, err
}
