// Package scan is `plimsoll scan`: it audits a cluster's objects as the background service does, and keeps the
// findings instead of writing reports. It holds one page of objects at a time, and works on one goroutine.
package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// Config is one scan.
type Config struct {
	Policies  []input.Policy
	Cluster   cleanupplan.Scanner
	Server    string
	Discovery storeclient.Discovery
	Env       policy.Env
	// Namespaces, if any, limit the scan to themselves and what they hold.
	Namespaces []string
	// Detailed keeps the passes and skips, which are otherwise only counted.
	Detailed bool
	Progress *Progress
}

type scanner struct {
	Config
	auditor *objectscan.Evaluator
	tally   *tally
}

// Run scans. What cannot be read is in the Findings' Gaps, and does not stop the rest.
func Run(ctx context.Context, config Config) *Findings {
	apis := discovery.NewIndex(config.Discovery)
	config.Env.Kinds = apis
	cleanupplan.RememberLookups(&config.Env)
	s := &scanner{
		Config: config, tally: newTally(config.Server, config.Policies, time.Now()),
		auditor: objectscan.New(objectscan.Config{Documents: input.Compiled(config.Policies), APIs: apis, Env: config.Env, Cluster: config.Cluster}),
	}
	s.noteUnavailableAPIs(apis)
	for i, resource := range s.auditor.Resources {
		s.Progress.begin(resource.GroupResource().String(), i+1, len(s.auditor.Resources))
		for _, listing := range inNamespaces(resource, config.Namespaces) {
			s.list(ctx, resource, listing)
		}
		s.Progress.end()
	}
	return s.tally.findings()
}

func (s *scanner) noteUnavailableAPIs(apis *discovery.Index) {
	for _, p := range s.tally.Policies {
		for _, target := range objectscan.Targets(p.info) {
			for _, version := range apis.Unknown(&target) {
				// A kind that is named without its group is taken to be the one that was found.
				if len(apis.Matching(&target)) > 0 && target.Group != version.Group {
					continue
				}
				if gap := "the API " + version.String() + " does not answer"; !slices.Contains(s.tally.Gaps, gap) {
					s.tally.Gaps = append(s.tally.Gaps, gap)
				}
			}
		}
	}
}

// inNamespaces lists only the namespaces that are wanted, so the user needs no rights in the others.
func inNamespaces(resource *objectscan.Resource, namespaces []string) (listings []cleanupplan.Listing) {
	if len(namespaces) == 0 {
		return resource.Listings
	}
	for _, listing := range resource.Listings {
		for _, namespace := range namespaces {
			one := listing
			switch {
			case resource.Group == "" && resource.Resource == "namespaces":
				one.Name = namespace
			case resource.Namespaced && cmp.Or(listing.Namespace, namespace) == namespace:
				one.Namespace = namespace
			default:
				continue
			}
			listings = append(listings, one)
		}
	}
	return listings
}

func (s *scanner) list(ctx context.Context, resource *objectscan.Resource, listing cleanupplan.Listing) {
	var unjudged bool
	err := listing.Each(ctx, s.Cluster, false, func(object *cleanupplan.Candidate) error {
		results, err := s.auditor.Evaluate(ctx, resource, object)
		unjudged = err != nil
		if !unjudged {
			s.tally.add(object, results, s.Detailed)
			s.Progress.advance()
		}
		return err
	})
	switch {
	case err == nil:
	case unjudged:
		s.tally.Gaps = append(s.tally.Gaps, fmt.Sprintf("stopped partway through %s: %v", listing, err))
	case apierrors.IsForbidden(err) && len(resource.Named) == 0:
		// A wildcard only asks for what the user may list, so this is not a gap.
		s.tally.Unlisted = append(s.tally.Unlisted, listing.String())
	default:
		s.tally.Gaps = append(s.tally.Gaps, fmt.Sprintf("cannot list %s: %v", listing, err))
	}
}
