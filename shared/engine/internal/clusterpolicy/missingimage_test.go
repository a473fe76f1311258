package clusterpolicy_test

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func TestADefaultDoesNotStandInForAMissingImage(t *testing.T) {
	cluster := stocked(t)
	cluster.Err = fmt.Errorf("image app: %w", policy.ErrNotFound)
	document := showing(`{name: data, imageRegistry: {reference: app}}, {name: v, variable: {jmesPath: data.configData.config.User, default: app}}`)
	results := enginetest.Set(t, document).Validate(t.Context(), enginetest.Create(t, enginetest.Pod("")), cluster.Env())
	expect(t, "the outcome", enginetest.Outcomes(results), "error")
}
