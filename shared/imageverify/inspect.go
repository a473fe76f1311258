package imageverify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/memo"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/registry"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/trust"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// tagLifetime is how long a tag may have moved unseen by a query with ReuseTag.
const tagLifetime = time.Minute

// fact is what is remembered of a digest: its documents, or one attestor's verdict.
type fact struct {
	documents map[string]any

	// reason is empty if the image is verified.
	reason     string
	statements []json.RawMessage
	// root is the trusted root that the verdict rests on, if any.
	root *trust.Root
}

func (f *fact) isCurrent() bool { return f.root == nil || f.root.IsCurrent() }

// inspection is one query. The loads that outlive it go on reading it.
type inspection struct {
	*Verifier
	query  policy.ImageQuery
	name   *name
	access registry.Access
	digest digest.Digest
}

// Inspect implements policy.Images. What the query points to must not be modified afterwards, since a fetch may go on.
func (v *Verifier) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	i := &inspection{Verifier: v, query: query}
	answer, err := i.answer(ctx)
	if err == nil {
		return answer, nil
	}
	if registry.MayPass(err) {
		err = policy.AsRegistryDown(err)
	}
	if registry.IsDenied(err) {
		for _, skipped := range i.access.Logins.Skipped {
			err = fmt.Errorf("%w; %s", err, skipped.Error())
		}
	}
	return policy.ImageAnswer{}, fmt.Errorf("image %.300q: %w", query.Reference, err)
}

func (i *inspection) answer(ctx context.Context) (answer policy.ImageAnswer, err error) {
	if i.name, err = i.parse(i.query.Reference); err != nil {
		return answer, err
	}
	if i.name.digest != "" && !i.query.Metadata && i.query.Attestor == nil {
		return policy.ImageAnswer{Digest: i.name.digest.String()}, nil
	}
	if i.access, err = i.accessTo(ctx, i.name, i.query.RegistryAddresses); err != nil {
		return answer, err
	}
	if i.digest, err = i.resolve(ctx); err != nil {
		return answer, err
	}
	answer.Digest = i.digest.String()
	if i.query.Metadata {
		if answer.Metadata, err = i.metadata(ctx); err != nil {
			return answer, err
		}
	}
	if i.query.Attestor != nil {
		verdict, err := i.verdict(ctx)
		if err != nil {
			return answer, err
		}
		answer.Verified, answer.Reason, answer.Statements = verdict.reason == "", verdict.reason, verdict.statements
	}
	return answer, nil
}

func (i *inspection) accessTo(ctx context.Context, repository *name, addresses policy.Addresses) (registry.Access, error) {
	logins, err := i.logins.Logins(ctx, &i.query, repository.host, repository.path)
	// A cloud's registry has a real certificate, and its login is too valuable to send without checking that.
	insecure := (i.query.Credentials.AllowInsecure || repository.isInsecure) && !repository.isCloud
	return registry.Access{
		Reach: guard.Reach{Host: repository.host, Addresses: addresses, Insecure: insecure},
		Path:  repository.path, PlainHTTP: insecure || i.local && repository.isLoopback, Logins: logins,
	}, err
}

func (i *inspection) repository() *registry.Repository {
	return i.registries.Repository(i.access, i.query.NoCache)
}

func (i *inspection) resolve(ctx context.Context) (digest.Digest, error) {
	if i.name.digest != "" {
		return i.name.digest, nil
	}
	key := i.access.AddTo(make(memo.Parts, 0, 256)).Text(i.name.tag).Key()
	if i.query.NoCache {
		i.tags.Forget(key)
	}
	return i.tags.Get(ctx, key, func(digest.Digest) bool { return i.query.ReuseTag }, func(ctx context.Context) (memo.Loaded[digest.Digest], error) {
		resolved, err := i.repository().Resolve(ctx, i.name.tag)
		return memo.Loaded[digest.Digest]{Value: resolved, Bytes: int64(len(resolved)), Lifetime: min(tagLifetime, i.lifetime)}, imageError(err)
	})
}

// imageError is for an error about the image's own manifest.
func imageError(err error) error {
	if errors.Is(err, registry.ErrMissing) {
		return policy.ErrNotFound
	}
	return err
}

func (i *inspection) fact(ctx context.Context, key memo.Key, find func(context.Context) (memo.Loaded[*fact], error)) (*fact, error) {
	i.metrics.lookups.Inc()
	if i.query.NoCache {
		i.facts.Forget(key)
	}
	return i.facts.Get(ctx, key, (*fact).isCurrent, find)
}

func (i *inspection) metadata(ctx context.Context) (map[string]any, error) {
	key := i.access.AddTo(make(memo.Parts, 0, 256).Text("metadata")).Text(i.digest.String()).Key()
	known, err := i.fact(ctx, key, func(ctx context.Context) (loaded memo.Loaded[*fact], err error) {
		i.metrics.misses.Inc()
		repository := i.repository()
		manifest, err := repository.Manifest(ctx, i.digest)
		if err != nil {
			return loaded, imageError(fmt.Errorf("its manifest: %w", err))
		}
		found, err := repository.Metadata(ctx, manifest)
		return memo.Loaded[*fact]{Value: &fact{documents: found.Documents}, Bytes: found.Bytes, Lifetime: i.lifetime}, err
	})
	if err != nil {
		return nil, err
	}
	host := i.name.writtenHost
	if host == "docker.io" {
		host = "index.docker.io" // as policies written for Kyverno expect
	}
	metadata := map[string]any{
		"image": i.query.Reference, "resolvedImage": host + "/" + i.name.path + "@" + i.digest.String(), "registry": host, "repository": i.name.path,
		"tag": i.name.tag, "digest": i.digest.String(), "identifier": cmp.Or(i.name.digest.String(), i.name.tag),
	}
	maps.Copy(metadata, known.documents)
	return metadata, nil
}
