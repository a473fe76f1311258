package server

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
	"github.com/plimsoll-io/plimsoll/services/store/internal/projection"
)

const (
	maxNames         = 10_000
	maxFieldPaths    = 1000
	maxFieldDepth    = 64
	maxSelectorBytes = 16 << 10
	maxReasonRunes   = 200
)

// parseRequest checks a subscription, so that its parts are safe in a URL, and puts it in a form that can be shared.
func parseRequest(wire *storev1.SubscribeRequest, largestBudget int64) (feed.Request, error) {
	selector, selectorErr := parseSelector(wire.GetLabelSelector())
	paths, pathsErr := parsePaths(wire)
	err := errors.Join(
		checkGroupVersion(wire.GetGroup(), wire.GetVersion()),
		check("resource", wire.GetResource(), validation.IsDNS1123Subdomain),
		checkOptional("namespace", wire.GetNamespace(), validation.IsDNS1123Label),
		checkNames(wire.GetNames()), selectorErr, pathsErr, checkNamespaceLimit(wire.GetNamespaceLimit()),
	)
	if err != nil {
		return feed.Request{}, err
	}
	kept := projection.New(wire.GetGroup(), wire.GetResource(), paths)
	budget := largestBudget
	if asked := int64(wire.GetByteBudget()); asked > 0 { // An overflow is negative.
		budget = min(asked, largestBudget)
	}
	return feed.Request{
		Target: feed.Target{
			Group: wire.GetGroup(), Version: wire.GetVersion(), Resource: wire.GetResource(),
			Namespace: wire.GetNamespace(), Selector: selector, MetadataOnly: kept.MetadataOnly(),
		},
		Names: wire.GetNames(), Projection: kept, Budget: budget, MinRevision: wire.GetMinRevision(), ChangesOnly: wire.GetChangesOnly(),
		Expendable: wire.GetByteBudget() > 0, Traced: wire.GetTraced(), Progress: wire.GetProgress(),
		NamespaceLimit: feed.NamespaceLimit{Objects: wire.GetNamespaceLimit().GetObjects(), Bytes: wire.GetNamespaceLimit().GetBytes()},
		Reason:         fmt.Sprintf("%.*s", maxReasonRunes, wire.GetReason()),
	}, nil
}

func checkGroupVersion(group, version string) error {
	return errors.Join(
		checkOptional("group", group, validation.IsDNS1123Subdomain),
		check("version", version, validation.IsDNS1123Label),
	)
}

func check(field, value string, problems func(string) []string) error {
	if found := problems(value); len(found) > 0 {
		return fmt.Errorf("%s %.80q: %s", field, value, strings.Join(found, "; "))
	}
	return nil
}

func checkOptional(field, value string, problems func(string) []string) error {
	if value == "" {
		return nil
	}
	return check(field, value, problems)
}

func checkNames(names []string) error {
	switch {
	case len(names) > maxNames:
		return fmt.Errorf("names: %d are given, and the limit is %d", len(names), maxNames)
	case slices.Contains(names, ""):
		return errors.New("names: one is empty")
	}
	return nil
}

func checkNamespaceLimit(limit *storev1.NamespaceLimit) error {
	if limit != nil && (limit.GetObjects() == 0 || limit.GetBytes() == 0) {
		return errors.New("namespace limit: it needs both objects and bytes")
	}
	return nil
}

func parseSelector(text string) (string, error) {
	if len(text) > maxSelectorBytes {
		return "", fmt.Errorf("label selector: it is longer than the limit of %d bytes", maxSelectorBytes)
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return "", fmt.Errorf("label selector: %w", err)
	}
	return selector.String(), nil
}

func parsePaths(wire *storev1.SubscribeRequest) ([][]string, error) {
	fields := wire.GetFields()
	switch {
	case wire.GetMetadataOnly() && len(fields) > 0:
		return nil, errors.New("fields: they cannot be combined with metadata only")
	case wire.GetChangesOnly() && (wire.GetMetadataOnly() || len(fields) > 0):
		return nil, errors.New("changes only: it cannot be combined with fields or metadata only")
	case wire.GetMetadataOnly(), wire.GetChangesOnly():
		return [][]string{{"metadata"}}, nil
	case len(fields) > maxFieldPaths:
		return nil, fmt.Errorf("fields: %d are given, and the limit is %d", len(fields), maxFieldPaths)
	}
	paths := make([][]string, len(fields))
	for i, field := range fields {
		paths[i] = field.GetKeys()
		if len(paths[i]) > maxFieldDepth {
			return nil, fmt.Errorf("fields: a path has more than %d keys", maxFieldDepth)
		}
	}
	return paths, nil
}
