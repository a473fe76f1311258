package cleanupplan

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/settings"
)

// Flags are those that change what is deleted, and so belong to both the service and the preview.
type Flags struct {
	settings.Flags

	protectedNamespaces []string
	protectManaged      bool
}

// Register adds the flags to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.Flags.Register(flags)
	flags.StringSliceVar(&f.protectedNamespaces, "protected-namespaces", SystemNamespaces(), "`namespaces` in which nothing is deleted, beside the service's own")
	flags.BoolVar(&f.protectManaged, "protectManagedResources", false, "never delete what is labelled app.kubernetes.io/managed-by=kyverno")
}

// Check refuses a name that could protect nothing.
func (f *Flags) Check() error {
	return errors.Join(f.Flags.Check(), settings.CheckNamespaces("--protected-namespaces", f.protectedNamespaces))
}

// Protection is that of a service in the given namespace.
func (f *Flags) Protection(own string) Protection {
	p := Protection{Namespaces: append([]string{own}, f.protectedNamespaces...), Managed: f.protectManaged}
	p.Settings.Namespace, p.Settings.Name = f.ConfigMap(own)
	return p
}
