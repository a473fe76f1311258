package settings

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// KyvernoFlags are Flags, and also Kyverno's own spelling of them.
type KyvernoFlags struct {
	common            Flags
	kyvernoExceptions bool
	kyvernoNamespaces []string
}

// Register adds the flags to a set.
func (f *KyvernoFlags) Register(flags *pflag.FlagSet) {
	f.common.Register(flags)
	flags.BoolVar(&f.kyvernoExceptions, "enablePolicyException", false, "honour the PolicyExceptions of --exceptionNamespace, as in Kyverno")
	flags.StringSliceVar(&f.kyvernoNamespaces, "exceptionNamespace", nil, "with --enablePolicyException, the same as --exception-namespaces")
}

// Check refuses names that nothing can have.
func (f *KyvernoFlags) Check() error {
	return errors.Join(f.common.Check(), CheckNamespacesOrAll("--exceptionNamespace", f.kyvernoNamespaces))
}

// Exceptions returns the namespaces that may make exceptions, and warns of a flag that has no effect.
func (f *KyvernoFlags) Exceptions(log *slog.Logger) Namespaces {
	if f.kyvernoExceptions && len(f.kyvernoNamespaces)+len(f.common.ExceptionNamespaces) == 0 {
		log.Warn("--enablePolicyException has no effect without --exceptionNamespace")
	}
	if f.kyvernoExceptions {
		return append(slices.Clone(f.common.ExceptionNamespaces), f.kyvernoNamespaces...)
	}
	if len(f.kyvernoNamespaces) > 0 {
		log.Warn("--exceptionNamespace has no effect without --enablePolicyException")
	}
	return f.common.ExceptionNamespaces
}

// Settings names the ConfigMap.
func (f *KyvernoFlags) Settings(ownNamespace string) (key storeclient.Key) {
	key.Namespace, key.Name = f.common.ConfigMap(ownNamespace)
	return key
}
