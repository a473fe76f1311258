package objectscan

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// shortestSecret spares words such as "1" and "no", which would otherwise be cut out of every message.
const shortestSecret = 4

// Redact takes the values of a Secret, or the inline key of an EncryptedResource, out of its results. A message can
// quote the object, and more people may read reports than Secrets. The versions are those that mutations have made of it.
func Redact(request *policy.Request, results []Result, versions ...map[string]any) {
	if !request.IsSensitive() {
		return
	}
	var values []string
	for _, encoded := range secretValues(append(versions, request.Object, request.OldObject)) {
		decoded, _ := base64.StdEncoding.DecodeString(encoded)
		plain := strings.TrimSpace(string(decoded))
		// kubectl keeps stringData, as JSON, in the last-applied annotation.
		quoted, _ := json.Marshal(plain)
		values = append(values, encoded, plain, string(quoted[1:len(quoted)-1]))
	}
	// Of two values that start alike, the longer must go first.
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	var pairs []string
	for _, value := range values {
		if len(value) >= shortestSecret {
			pairs = append(pairs, value, "[redacted]")
		}
	}
	replacer := strings.NewReplacer(pairs...)
	for i := range results {
		result := &results[i]
		if result.Result == policy.Error {
			result.Message = policy.WithheldError
			continue
		}
		result.Message = replacer.Replace(result.Message)
		for key, value := range result.Properties {
			if key != "process" && key != "exceptions" {
				result.Properties[key] = replacer.Replace(value)
			}
		}
	}
}

// secretValues returns the values in base64.
func secretValues(objects []map[string]any) (values []string) {
	for _, object := range objects {
		for _, fields := range []map[string]any{jsonvalue.Object(object, "data"), jsonvalue.Object(object, "spec", "auth")} {
			for _, value := range fields {
				if text, isText := value.(string); isText {
					values = append(values, text)
				}
			}
		}
		for _, value := range jsonvalue.Object(object, "stringData") {
			values = append(values, base64.StdEncoding.EncodeToString([]byte(jsonvalue.String(value))))
		}
	}
	return values
}
