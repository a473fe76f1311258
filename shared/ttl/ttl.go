// Package ttl reads the label and the annotation that give an object a time to live.
package ttl

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Label holds a duration, counted from the object's creation, or an instant.
	Label = "cleanup.kyverno.io/ttl"
	// PropagationAnnotation says what becomes of the object's dependents.
	PropagationAnnotation = "cleanup.kyverno.io/propagation-policy"

	day = 24 * time.Hour
)

var leadingPair = regexp.MustCompile(`^(\d+)([A-Za-z]+)`)

// Deadline returns when an object with this label value is due. A value is read in full or not at all.
func Deadline(value string, created time.Time) (time.Time, error) {
	for _, layout := range []string{"2006-01-02T150405Z", time.DateOnly} {
		if instant, err := time.Parse(layout, value); err == nil {
			return instant, nil
		}
	}
	duration, err := time.ParseDuration(value)
	if err != nil {
		duration, err = sumPairs(value)
	}
	switch {
	case err != nil:
		return time.Time{}, fmt.Errorf("%s label value cannot be parsed as any recognizable format (%.64q: %w)", Label, value, err)
	case duration < 0:
		return time.Time{}, fmt.Errorf("%s label value %.64q is negative", Label, value)
	case created.IsZero():
		return time.Time{}, fmt.Errorf("%s counts from creationTimestamp, and the object has none", Label)
	}
	return created.Add(duration), nil
}

func sumPairs(text string) (sum time.Duration, err error) {
	for first := true; first || text != ""; first = false {
		pair := leadingPair.FindStringSubmatch(text)
		if pair == nil {
			return 0, errors.New("expected whole numbers with units such as 1w3d, a duration such as 1.5h, 2030-01-31 or 2030-01-31T235900Z")
		}
		unit, err := unitOf(pair[2])
		if err != nil {
			return 0, err
		}
		count, err := strconv.ParseInt(pair[1], 10, 64)
		if err != nil || count > int64((math.MaxInt64-sum)/unit) {
			return 0, errors.New("it is longer than 292 years")
		}
		sum, text = sum+time.Duration(count)*unit, text[len(pair[0]):]
	}
	return sum, nil
}

func unitOf(word string) (time.Duration, error) {
	if word == "M" {
		return 0, errors.New("a capital M could mean months or minutes; write m for minutes, or count in days")
	}
	// Whole words only: "1millennium" and "1dayandahalf" merely start with a unit.
	// Kyverno keeps an object whose unit is "hrs" or "wks", so we do too.
	switch strings.ToLower(word) {
	case "ns", "nano", "nanos", "nanosecond", "nanoseconds":
		return time.Nanosecond, nil
	case "us", "micro", "micros", "microsecond", "microseconds":
		return time.Microsecond, nil
	case "ms", "milli", "millis", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "wk", "week", "weeks":
		return 7 * day, nil
	}
	return 0, fmt.Errorf("%.20q is not a unit; write s, m, h, d or w", word)
}

// Propagation reads the annotation. It is nil where the API server decides. An unknown value is an
// error, since the default would delete the dependents that a misspelt Orphan was meant to keep.
func Propagation(annotations map[string]string) (*metav1.DeletionPropagation, error) {
	switch value := metav1.DeletionPropagation(annotations[PropagationAnnotation]); value {
	case "":
		return nil, nil
	case metav1.DeletePropagationForeground, metav1.DeletePropagationBackground, metav1.DeletePropagationOrphan:
		return &value, nil
	default:
		return nil, fmt.Errorf("the annotation %s is %.64q; expected Foreground, Background or Orphan", PropagationAnnotation, value)
	}
}
