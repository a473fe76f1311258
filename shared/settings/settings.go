// Package settings reads Kyverno's ConfigMap, and has the flags that say where it is and whose exceptions count.
// Settings are immutable and safe for concurrent use.
package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// allKeys stands for the key of a problem with the whole ConfigMap.
const allKeys = "data"

// Settings are the values of the ConfigMap. The zero value is the defaults.
type Settings struct {
	// ConfigMap is where the settings are kept. It has no UID while it does not exist, and no name if there is none.
	ConfigMap kube.ObjectRef
	Problems  []Problem

	DefaultRegistry string
	KeepImageNames  bool

	Selectors       Selectors
	Annotations     map[string]string
	Labels          map[string]string
	MatchConditions []registration.MatchCondition

	successEvents  bool
	successActions []string

	filters                                Filters
	groups, usernames, roles, clusterRoles exclusion

	// hasFilters is set if resourceFilters replaces the default filters, as it does even when it is empty.
	hasFilters bool
}

// Selectors narrow every webhook that runs policies.
type Selectors struct {
	Namespace *metav1.LabelSelector `json:"namespaceSelector"`
	Object    *metav1.LabelSelector `json:"objectSelector"`
}

// Problem is a key that was not applied as it is written.
type Problem struct {
	Key string
	Err error
}

// These mark keys that do no harm. A newer Kyverno may know more of them.
var (
	ErrNoEffect = errors.New("it has no effect in Plimsoll")
	ErrUnknown  = errors.New("there is no such setting")
)

// IsInvalid reports whether the key is a setting with a bad value.
func (p Problem) IsInvalid() bool {
	return !errors.Is(p.Err, ErrNoEffect) && !errors.Is(p.Err, ErrUnknown)
}

func (p Problem) String() string { return fmt.Sprintf("%.64s: %v", p.Key, p.Err) }

// Parse returns the settings in data. A key with a bad value has its default, except that resourceFilters
// keeps the filters that can be read. Earlier values play no part, so a restart changes nothing.
func Parse(data map[string]string) *Settings {
	s := &Settings{}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		text := strings.TrimSpace(data[key])
		next := *s
		err := next.set(key, text)
		if key == "resourceFilters" {
			s.filters, s.hasFilters = next.filters, err == nil
		} else if err == nil {
			*s = next
		}
		if err != nil {
			s.Problems = append(s.Problems, Problem{key, err})
		}
	}
	return s
}

// Unreadable returns the defaults, for a ConfigMap whose data cannot be read at all.
func Unreadable(err error) *Settings { return &Settings{Problems: []Problem{{allKeys, err}}} }

// Invalid returns the keys that have a bad value.
func (s *Settings) Invalid() []Problem {
	return slices.DeleteFunc(slices.Clone(s.Problems), func(p Problem) bool { return !p.IsInvalid() })
}

// CheckScope returns an error if a bad value leaves it unknown which objects policies may touch. Admission then
// judges more requests than was meant, but nothing may be deleted or overwritten.
func (s *Settings) CheckScope() error {
	for _, problem := range s.Invalid() {
		switch problem.Key {
		case allKeys, "resourceFilters", "webhooks", "defaultRegistry", "enableDefaultRegistryMutation":
			return fmt.Errorf("the setting %s is invalid: %w", problem.Key, problem.Err)
		}
	}
	return nil
}

// ResourceFilters returns the filters that are set.
func (s *Settings) ResourceFilters() Filters { return s.filters }

func (s *Settings) set(key, text string) (err error) {
	if text == "" {
		return nil
	}
	switch key {
	case "resourceFilters":
		s.filters, err = ParseFilters(text)
	case "excludeGroups":
		s.groups = parseExclusion(text)
	case "excludeUsernames":
		s.usernames = parseExclusion(text)
	case "excludeRoles":
		s.roles = parseExclusion(text)
	case "excludeClusterRoles":
		s.clusterRoles = parseExclusion(text)
	case "webhooks":
		s.Selectors, err = parseSelectors(text)
	case "webhookAnnotations":
		err = decode(text, &s.Annotations)
		err = cmp.Or[error](err, apivalidation.ValidateAnnotations(s.Annotations, field.NewPath(key)).ToAggregate())
	case "webhookLabels":
		err = decode(text, &s.Labels)
		err = cmp.Or[error](err, metavalidation.ValidateLabels(s.Labels, field.NewPath(key)).ToAggregate())
	case "matchConditions":
		s.MatchConditions, err = parseConditions(text)
	case "defaultRegistry":
		s.DefaultRegistry, err = text, checkRegistry(text)
	case "enableDefaultRegistryMutation":
		var enabled bool
		enabled, err = parseBool(text)
		s.KeepImageNames = !enabled
	case "generateSuccessEvents":
		s.successEvents, err = parseBool(text)
	case "successEventActions":
		s.successActions = commaList(text)
	case "updateRequestThreshold", "maxContextSize":
		err = ErrNoEffect
	default:
		err = ErrUnknown
	}
	return err
}

// WantsSuccessEvent reports whether a success with an action such as "Resource Mutated" gets an Event.
func (s *Settings) WantsSuccessEvent(action string) bool {
	return s.successEvents && (len(s.successActions) == 0 || slices.Contains(s.successActions, action))
}

func parseBool(text string) (bool, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%.64q is neither true nor false", text)
	}
	return value, nil
}

func checkRegistry(text string) error {
	host, port, hasPort := strings.Cut(text, ":")
	_, portErr := strconv.ParseUint(port, 10, 16)
	if len(validation.IsDNS1123Subdomain(strings.ToLower(host))) > 0 || hasPort && portErr != nil {
		return fmt.Errorf("%.64q is not a registry's host name", text)
	}
	return nil
}

func decode[T any](text string, into *T) error {
	var raw json.RawMessage
	if err := json.Unmarshal([]byte(text), &raw); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func parseSelectors(text string) (Selectors, error) {
	// Older charts write a list of one.
	if !strings.HasPrefix(text, "[") {
		text = "[" + text + "]"
	}
	var list []Selectors
	if err := decode(text, &list); err != nil || len(list) == 0 {
		return Selectors{}, err
	}
	if len(list) > 1 {
		return Selectors{}, errors.New("expected one object with namespaceSelector and objectSelector")
	}
	var options metavalidation.LabelSelectorValidationOptions
	return list[0], slices.Concat(
		metavalidation.ValidateLabelSelector(list[0].Namespace, options, field.NewPath("namespaceSelector")),
		metavalidation.ValidateLabelSelector(list[0].Object, options, field.NewPath("objectSelector")),
	).ToAggregate()
}

// parseConditions leaves the expressions to the API server, which alone knows its CEL libraries.
func parseConditions(text string) ([]registration.MatchCondition, error) {
	var conditions []registration.MatchCondition
	if err := decode(text, &conditions); err != nil {
		return nil, err
	}
	for i, condition := range conditions {
		if condition.Name == "" || condition.Expression == "" {
			return nil, fmt.Errorf("condition %d needs a name and an expression", i)
		}
	}
	return conditions, nil
}

func commaList(text string) []string {
	var list []string
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			list = append(list, entry)
		}
	}
	return list
}
