package lint

import (
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

func namesOf(compiler *engine.Compiler, documents []input.Policy) *engine.PolicyNames {
	var policies []*policy.Info
	for _, p := range documents {
		switch kind, _ := compiler.Find(identify(p).kind); {
		case p.Role != engine.RolePolicy && p.Role != engine.RoleCleanup:
		case p.Compiled != nil:
			policies = append(policies, p.Compiled.Info())
		default:
			policies = append(policies, kind.Unread(p.Namespace, p.Name))
		}
	}
	return engine.NewPolicyNames(policies)
}

// checkNames warns of the misspelt names in an exception. Its policy need not be among the files.
func (f *Finding) checkNames(names *engine.PolicyNames, p input.Policy) {
	if p.Compiled == nil {
		return
	}
	for _, unknown := range names.UnknownIn(p.Compiled) {
		if unknown.IsSurelyWrong() {
			f.Warnings = append(f.Warnings, unknown.String())
		}
	}
}
