package webhook

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

// checkSettings refuses a write that adds a bad value. One that is already stored only gets a warning, so that it
// keeps nobody from changing another key.
func checkSettings(request *policy.Request) answer {
	data, stored := dataOf(request.Object), dataOf(request.OldObject)
	verdict := allow()
	var refused []string
	for _, problem := range settings.Parse(data).Problems {
		if problem.IsInvalid() && data[problem.Key] != stored[problem.Key] {
			refused = append(refused, problem.String())
		} else {
			verdict.warn(problem.String())
		}
	}
	if len(refused) > 0 {
		return deny(metav1.StatusReasonBadRequest, "invalid settings: "+strings.Join(refused, "; "))
	}
	return verdict
}

func dataOf(configMap map[string]any) map[string]string {
	fields := jsonvalue.Object(configMap, "data")
	data := make(map[string]string, len(fields))
	for key, value := range fields {
		data[key], _ = value.(string)
	}
	return data
}
