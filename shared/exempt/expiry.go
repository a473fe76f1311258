package exempt

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/ttl"
)

// timeTest is a condition's key, without spaces, that compares the present with a fixed time in either order.
var timeTest = regexp.MustCompile(`^\{\{time_(before|after)\((?:time_now(?:_utc)?\(\),'([^']+)'|'([^']+)',time_now(?:_utc)?\(\))\)\}\}$`)

// Expiry is when an exception ends. Each time is zero if the exception sets none.
type Expiry struct {
	// Stops is when it stops applying, by expiresAt or by a condition on the time.
	Stops time.Time
	// Deleted is when its TTL label runs out. It applies until the cleanup service deletes it, which may be never.
	Deleted time.Time
}

// First returns the earlier of the times that are set.
func (e Expiry) First() time.Time { return earlier(e.Stops, e.Deleted) }

// HasStopped reports whether the exception no longer applies.
func (e Expiry) HasStopped(now time.Time) bool { return !e.Stops.IsZero() && !now.Before(e.Stops) }

// ExpiryOf reads the expiry of a PolicyException of either group from its JSON. What cannot be read is no expiry.
func ExpiryOf(document []byte) (expiry Expiry) {
	var exception map[string]any
	if json.Unmarshal(document, &exception) != nil {
		return expiry
	}
	if value, found := jsonvalue.LabelsOf(exception).Lookup(ttl.Label); found {
		expiry.Deleted, _ = ttl.Deadline(value, parseTime(jsonvalue.String(exception, "metadata", "creationTimestamp")))
	}
	expiry.Stops = parseTime(jsonvalue.String(exception, "spec", "expiresAt"))
	conditions := jsonvalue.Get(exception, "spec", "conditions")
	required := slices.Concat(jsonvalue.List(conditions), jsonvalue.List(conditions, "all"))
	if anyOf := jsonvalue.List(conditions, "any"); len(anyOf) == 1 {
		required = append(required, anyOf[0])
	}
	for _, condition := range required {
		expiry.Stops = earlier(expiry.Stops, deadlineOf(condition))
	}
	return expiry
}

// deadlineOf returns the time after which a condition never holds, or zero.
func deadlineOf(condition any) time.Time {
	parts := timeTest.FindStringSubmatch(strings.Join(strings.Fields(jsonvalue.String(condition, "key")), ""))
	value, operator := jsonvalue.Get(condition, "value"), strings.ToLower(jsonvalue.String(condition, "operator"))
	isTrue, isFalse := value == true || value == "true", value == false || value == "false"
	if parts == nil || !isTrue && !isFalse || operator != "equals" && operator != "notequals" {
		return time.Time{}
	}
	presentIsFirst := parts[2] != ""
	trueUntilThen, wantsTrue := (parts[1] == "before") == presentIsFirst, isTrue == (operator == "equals")
	if trueUntilThen != wantsTrue {
		return time.Time{} // It is a start.
	}
	return parseTime(parts[2] + parts[3])
}

func parseTime(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, text) // It is zero with an error.
	return parsed
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
