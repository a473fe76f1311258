package policy

import "slices"

// IsController reports whether the user is one of Kubernetes' own controllers.
func (u *User) IsController() bool {
	return u.Username == "system:kube-controller-manager" || slices.Contains(u.Groups, "system:serviceaccounts:kube-system")
}
