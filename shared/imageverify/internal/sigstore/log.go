package sigstore

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/signature"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/evidence"
)

// logs is the part of a trusted root that one step needs.
type logs struct {
	root.BaseTrustedMaterial
	rekor, ct map[string]*root.TransparencyLog
	key       crypto.PublicKey
}

func (l *logs) RekorLogs() map[string]*root.TransparencyLog { return l.rekor }

func (l *logs) CTLogs() map[string]*root.TransparencyLog { return l.ct }

func (l *logs) PublicKeyVerifier(string) (root.TimeConstrainedVerifier, error) {
	verifier, err := signature.LoadVerifier(l.key, crypto.SHA256)
	return root.NewExpiringKey(verifier, time.Time{}, time.Time{}), err
}

func logsOf(text, url string) (found map[string]*root.TransparencyLog, err error) {
	if text == "" {
		return nil, nil
	}
	keys, err := evidence.PublicKeys(text)
	found = map[string]*root.TransparencyLog{}
	for _, key := range keys {
		encoded, err := x509.MarshalPKIXPublicKey(key)
		if err != nil {
			return nil, err
		}
		id := sha256.Sum256(encoded)
		found[hex.EncodeToString(id[:])] = &root.TransparencyLog{
			BaseURL: url, ID: id[:], PublicKey: key, HashFunc: crypto.SHA256, SignatureHashFunc: crypto.SHA256, ValidityPeriodStart: time.Unix(0, 0),
		}
	}
	return found, err
}

// checkLog needs one entry in a trusted log, and returns its time if the log signed that.
func (a *Attestor) checkLog(ctx context.Context, v *verified) (times []time.Time, err error) {
	if a.config.Trust.IgnoreLog {
		return nil, nil
	}
	entries := v.entries
	if len(entries) == 0 && a.config.Trust.RekorURL != "" {
		if entries, err = a.searchRekor(ctx, v); err != nil {
			return nil, err
		}
	}
	if len(entries) == 0 {
		return nil, errors.New("the signature is in no transparency log, which is required unless the policy ignores the log")
	}
	trusted := &logs{rekor: a.rekorLogs, key: v.key}
	if trusted.rekor == nil {
		material, err := a.trustedRoot(ctx)
		if err != nil {
			return nil, err
		}
		trusted.rekor = material.RekorLogs()
	}
	signer := loggedSigner{verified: v, exact: a.key == nil}
	for _, entry := range entries {
		if times, err = signer.checkEntry(entry, trusted); err == nil {
			return times, nil
		}
	}
	return nil, fmt.Errorf("the signature's log entry is not valid: %w", err)
}

// loggedSigner shows sigstore-go whom an entry must name.
type loggedSigner struct {
	*verified
	// exact needs the entry to hold the certificate, and not only its key.
	exact bool
}

func (s loggedSigner) CompareKey(logged any, _ root.TrustedMaterial) bool {
	if certificate, ok := logged.(*x509.Certificate); ok {
		return certificate.Equal(s.certificate) || !s.exact && sameKey(s.key, certificate.PublicKey)
	}
	return !s.exact && sameKey(s.key, logged)
}

// ValidAtTime leaves that to checkCertificate.
func (loggedSigner) ValidAtTime(time.Time, root.TrustedMaterial) bool { return true }

func (s loggedSigner) Certificate() *x509.Certificate { return s.certificate }

func (loggedSigner) Intermediates() []*x509.Certificate { return nil }

func (loggedSigner) PublicKey() verify.PublicKeyProvider { return bundle.PublicKey{} }

// loggedEntity shows sigstore-go one signature with one entry.
type loggedEntity struct {
	verify.BaseSignedEntity
	signer loggedSigner
	entry  *tlog.Entry
}

func (e *loggedEntity) TlogEntries() ([]*tlog.Entry, error) { return []*tlog.Entry{e.entry}, nil }

func (e *loggedEntity) VerificationContent() (verify.VerificationContent, error) {
	return e.signer, nil
}

func (e *loggedEntity) SignatureContent() (verify.SignatureContent, error) {
	v := e.signer.verified
	if v.isStatement {
		return &bundle.Envelope{Envelope: v.asEnvelope()}, nil
	}
	algorithm, sum := v.payloadDigest()
	return bundle.NewMessageSignature(sum, algorithm, v.signature), nil
}

func (v *verified) asEnvelope() *dsse.Envelope {
	encode := base64.StdEncoding.EncodeToString
	return &dsse.Envelope{PayloadType: bundle.IntotoMediaType, Payload: encode(v.payload), Signatures: []dsse.Signature{{Sig: encode(v.signature)}}}
}

func (v *verified) payloadDigest() (algorithm string, sum []byte) {
	hash := v.hash.New()
	hash.Write(v.payload)
	return fmt.Sprintf("sha%d", 8*hash.Size()), hash.Sum(nil)
}

func (s loggedSigner) checkEntry(logged *protorekor.TransparencyLogEntry, trusted *logs) (times []time.Time, err error) {
	log := trusted.rekor[hex.EncodeToString(logged.GetLogId().GetKeyId())]
	if log == nil {
		return nil, errors.New("its log is not trusted")
	}
	if kind := logged.GetKindVersion(); kind.GetKind() == "intoto" && kind.GetVersion() == "0.0.1" {
		return []time.Time{time.Unix(logged.GetIntegratedTime(), 0)}, s.checkOldEntry(logged, log)
	}
	entry, err := tlog.ParseTransparencyLogEntry(logged)
	if err != nil {
		return nil, err
	}
	timestamps, err := verify.VerifyTlogEntry(&loggedEntity{signer: s, entry: entry}, trusted, 1, true)
	for _, timestamp := range timestamps {
		times = append(times, timestamp.Time)
	}
	return times, err
}

// checkOldEntry is for intoto 0.0.1, in which cosign logged attestations for years, and which sigstore-go does not read.
func (s loggedSigner) checkOldEntry(logged *protorekor.TransparencyLogEntry, log *root.TransparencyLog) error {
	promised := sha256.Sum256(fmt.Appendf(nil, `{"body":"%s","integratedTime":%d,"logID":"%x","logIndex":%d}`,
		base64.StdEncoding.EncodeToString(logged.GetCanonicalizedBody()), logged.GetIntegratedTime(), logged.GetLogId().GetKeyId(), logged.GetLogIndex()))
	logKey, isECDSA := log.PublicKey.(*ecdsa.PublicKey)
	if !isECDSA || !ecdsa.VerifyASN1(logKey, promised[:], logged.GetInclusionPromise().GetSignedEntryTimestamp()) {
		return errors.New("the log did not sign it")
	}
	at := time.Unix(logged.GetIntegratedTime(), 0)
	if at.Before(log.ValidityPeriodStart) || !log.ValidityPeriodEnd.IsZero() && at.After(log.ValidityPeriodEnd) {
		return errors.New("the log's key was not valid at its time")
	}
	var body struct {
		Spec struct {
			Content   struct{ Hash struct{ Value string } }
			PublicKey []byte
		}
	}
	if err := json.Unmarshal(logged.GetCanonicalizedBody(), &body); err != nil {
		return err
	}
	if sum := sha256.Sum256(s.envelope); s.envelope == nil || body.Spec.Content.Hash.Value != hex.EncodeToString(sum[:]) {
		return errors.New("it is for another envelope")
	}
	certificates, _ := evidence.Certificates(string(body.Spec.PublicKey))
	keys, _ := evidence.PublicKeys(string(body.Spec.PublicKey))
	if len(certificates) > 0 && s.CompareKey(certificates[0], nil) || len(keys) > 0 && s.CompareKey(keys[0], nil) {
		return nil
	}
	return errors.New("it names another signer")
}
