package generate

import (
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/hold"
)

// held returns nil unless a compiled policy was stored without passing the check on its author. The rules of such
// a policy do nothing, and what they generated earlier stays.
func held(entry *catalog.Entry) *problem {
	if err := hold.Check(entry.Policy.Info().Annotations); err != nil {
		return &problem{hold.Reason, err.Error()}
	}
	return nil
}
