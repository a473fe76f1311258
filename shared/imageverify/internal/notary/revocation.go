package notary

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/notaryproject/notation-core-go/revocation"
	"github.com/notaryproject/notation-core-go/revocation/crl"
	"github.com/notaryproject/notation-core-go/revocation/purpose"
	"github.com/notaryproject/notation-core-go/revocation/result"
	"github.com/notaryproject/notation-go/verifier"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
)

// revocations asks OCSP and CRL servers through our client, for one signature. Notation reports a server that does not answer
// like a revoked certificate, so the difference is noted here.
type revocations struct {
	client  *http.Client
	unknown error
}

func (r *revocations) options() verifier.VerifierOptions {
	return verifier.VerifierOptions{
		RevocationCodeSigningValidator:  validator{r, purpose.CodeSigning},
		RevocationTimestampingValidator: validator{r, purpose.Timestamping},
	}
}

type validator struct {
	*revocations
	purpose purpose.Purpose
}

func (v validator) ValidateContext(ctx context.Context, options revocation.ValidateContextOptions) ([]*result.CertRevocationResult, error) {
	fetcher, err := crl.NewHTTPFetcher(v.client)
	if err != nil {
		return nil, err
	}
	asker, err := revocation.NewWithOptions(revocation.Options{OCSPHTTPClient: v.client, CRLFetcher: fetcher, CertChainPurpose: v.purpose})
	if err != nil {
		return nil, err
	}
	results, err := asker.ValidateContext(ctx, options)
	if slices.ContainsFunc(results, func(r *result.CertRevocationResult) bool { return r.Result == result.ResultRevoked }) {
		return results, err
	}
	for i, one := range results {
		if one.Result != result.ResultUnknown {
			continue
		}
		cause := errors.New("no server knows it")
		for _, server := range one.ServerResults {
			if server.Error != nil {
				cause = guard.WithoutURL(server.Error)
			}
		}
		v.unknown = fmt.Errorf("cannot tell whether the certificate %q is revoked: %w", options.CertChain[i].Subject, cause)
	}
	return results, err
}
