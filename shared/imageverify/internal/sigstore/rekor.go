package sigstore

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
)

const maxRekorAnswerBytes = 1 << 20

// loggedEntry is what Rekor's receipt signs.
type loggedEntry struct {
	Body                     []byte
	IntegratedTime, LogIndex int64
	LogID                    string
}

func (e loggedEntry) with(receipt []byte) *protorekor.TransparencyLogEntry {
	// If either is malformed, the entry does not verify.
	var body struct{ Kind, APIVersion string }
	_ = json.Unmarshal(e.Body, &body)
	id, _ := hex.DecodeString(e.LogID)
	return &protorekor.TransparencyLogEntry{
		CanonicalizedBody: e.Body, IntegratedTime: e.IntegratedTime, LogIndex: e.LogIndex, LogId: &protocommon.LogId{KeyId: id},
		KindVersion:      &protorekor.KindVersion{Kind: body.Kind, Version: body.APIVersion},
		InclusionPromise: &protorekor.InclusionPromise{SignedEntryTimestamp: receipt},
	}
}

// searchRekor is for a signature that was stored without its receipt.
func (a *Attestor) searchRekor(ctx context.Context, v *verified) (entries []*protorekor.TransparencyLogEntry, err error) {
	query, err := v.rekorQuery()
	if err != nil {
		return nil, err
	}
	address := strings.TrimSuffix(a.config.Trust.RekorURL, "/") + "/api/v1/log/entries/retrieve"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(query))
	if err != nil {
		return nil, fmt.Errorf("the Rekor URL is not valid: %w", guard.WithoutURL(err))
	}
	request.Header.Set("Content-Type", "application/json")
	body, err := guard.Fetch(a.config.Client(request.URL.Host), request, maxRekorAnswerBytes)
	if answer, ok := errors.AsType[*guard.StatusError](err); ok && answer.Status < http.StatusInternalServerError && answer.Status != http.StatusTooManyRequests {
		return nil, fmt.Errorf("the signature was not found in Rekor: %w", err)
	}
	var found []map[string]struct {
		loggedEntry
		Verification struct{ SignedEntryTimestamp []byte }
	}
	if err == nil {
		err = json.Unmarshal(body, &found)
	}
	if err != nil {
		return nil, undecidedError{fmt.Errorf("searching Rekor: %w", err)}
	}
	for _, byID := range found {
		for _, entry := range byID {
			entries = append(entries, entry.with(entry.Verification.SignedEntryTimestamp))
		}
	}
	return entries, nil
}

// rekorQuery describes the entries that cosign would have made.
func (v *verified) rekorQuery() ([]byte, error) {
	type object = map[string]any
	signer, err := cryptoutils.MarshalPublicKeyToPEM(v.key)
	if v.certificate != nil {
		signer, err = cryptoutils.MarshalCertificateToPEM(v.certificate)
	}
	if err != nil {
		return nil, err
	}
	entry := func(kind string, spec object) object {
		return object{"kind": kind, "apiVersion": "0.0.1", "spec": spec}
	}
	if !v.isStatement {
		algorithm, sum := v.payloadDigest()
		return json.Marshal(object{"entries": []object{entry("hashedrekord", object{
			"data":      object{"hash": object{"algorithm": algorithm, "value": hex.EncodeToString(sum)}},
			"signature": object{"content": v.signature, "publicKey": object{"content": signer}},
		})}})
	}
	envelope := v.envelope
	if envelope == nil {
		if envelope, err = json.Marshal(v.asEnvelope()); err != nil {
			return nil, err
		}
	}
	return json.Marshal(object{"entries": []object{
		entry("dsse", object{"proposedContent": object{"envelope": string(envelope), "verifiers": [][]byte{signer}}}),
		entry("intoto", object{"content": object{"envelope": string(envelope)}, "publicKey": signer}),
	}})
}
