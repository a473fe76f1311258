package engine

import (
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celpolicy"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/clusterpolicy"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxDescribedBytes keeps the copies in a status from making a policy too large to store.
const maxDescribedBytes = 128 << 10

// DescribeAutogen returns status.autogen of a policy, as a merge patch, from the document that was compiled.
// It is built on demand, because no rule needs it to run.
func DescribeAutogen(info *policy.Info, document []byte) map[string]any {
	decoded, _ := jsonops.Decode(document) // It has compiled.
	spec, withBodies := jsonvalue.Object(decoded, "spec"), len(document) <= maxDescribedBytes
	if info.Traits.NamedRules {
		return map[string]any{"rules": clusterpolicy.DescribeAutogen(info, spec, withBodies)}
	}
	return map[string]any{"configs": celpolicy.DescribeAutogen(info, spec, withBodies)}
}
