package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Namespaces is a list of namespace names, in which * stands for all.
type Namespaces []string

// Has reports whether the list covers a namespace.
func (n Namespaces) Has(namespace string) bool {
	return slices.Contains(n, namespace) || slices.Contains(n, "*")
}

// Flags say which exceptions are honoured, and where the settings are.
type Flags struct {
	ExceptionNamespaces Namespaces

	settingsName, settingsNamespace string
}

// Register adds the flags to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringSliceVar((*[]string)(&f.ExceptionNamespaces), "exception-namespaces", nil, "`namespaces` whose PolicyExceptions are honoured, or * for all")
	flags.StringVar(&f.settingsName, "settings-configmap", "kyverno", "`name` of the ConfigMap with Kyverno's settings; empty for none")
	flags.StringVar(&f.settingsNamespace, "settings-namespace", "", "its `namespace`; by default the service's own")
}

// Check refuses names that nothing can have.
func (f *Flags) Check() error {
	if f.settingsName != "" && len(validation.IsDNS1123Subdomain(f.settingsName)) > 0 {
		return fmt.Errorf("--settings-configmap: %q is not a ConfigMap's name", f.settingsName)
	}
	return errors.Join(
		CheckNamespacesOrAll("--exception-namespaces", f.ExceptionNamespaces),
		CheckNamespaces("--settings-namespace", strings.Fields(f.settingsNamespace)),
	)
}

// ConfigMap names the settings of a service in the given namespace. The name is empty if there are none.
func (f *Flags) ConfigMap(own string) (namespace, name string) {
	return cmp.Or(f.settingsNamespace, own), f.settingsName
}

// CheckNamespaces refuses a flag's value that is not a namespace name.
func CheckNamespaces(flag string, names []string) error {
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("%s: %q is not a namespace name", flag, name)
		}
	}
	return nil
}

// CheckNamespacesOrAll also takes *.
func CheckNamespacesOrAll(flag string, names []string) error {
	return CheckNamespaces(flag, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "*" }))
}
