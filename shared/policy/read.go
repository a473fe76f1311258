package policy

import "github.com/plimsoll-io/plimsoll/shared/jsontree"

// These methods read the fields that the structs' tags name. A test compares the two.

// chooser returns what to decode of the objects of a request, or nil for all. The fields that follow them are not set yet.
type chooser func(*reviewRequest) *jsontree.Selection

func everything(*reviewRequest) *jsontree.Selection { return nil }

func (r *review) read(in *jsontree.Reader, choose chooser) {
	in.Fields(func(name string) {
		switch name {
		case "apiVersion":
			r.APIVersion = in.Text()
		case "kind":
			r.Kind = in.Text()
		case "request":
			r.Request = &reviewRequest{}
			if !r.Request.read(in, choose) {
				r.Request = nil
			}
		default:
			in.Value()
		}
	})
}

func (r *reviewRequest) read(in *jsontree.Reader, choose chooser) (present bool) {
	return in.Fields(func(name string) {
		switch name {
		case "uid":
			r.UID = in.Text()
		case "kind":
			r.Kind.read(in)
		case "resource":
			r.Resource.read(in)
		case "subResource":
			r.Subresource = in.Text()
		case "requestKind":
			r.RequestKind.read(in)
		case "requestResource":
			r.RequestResource.read(in)
		case "name":
			r.Name = in.Text()
		case "namespace":
			r.Namespace = in.Text()
		case "operation":
			r.Operation = Operation(in.Text())
		case "userInfo":
			r.User.read(in)
		case "object":
			r.Object = in.SelectedObject(choose(r))
		case "oldObject":
			r.OldObject = in.SelectedObject(choose(r))
		case "dryRun":
			r.DryRun = in.Bool()
		case "options":
			r.Options = in.Object()
		default:
			in.Value()
		}
	})
}

func (k *reviewKind) read(in *jsontree.Reader) {
	k.Group, k.Version, k.Kind = readVersioned(in, "kind")
}

func (r *reviewResource) read(in *jsontree.Reader) {
	r.Group, r.Version, r.Resource = readVersioned(in, "resource")
}

func readVersioned(in *jsontree.Reader, field string) (group, version, value string) {
	in.Fields(func(name string) {
		switch name {
		case "group":
			group = in.Text()
		case "version":
			version = in.Text()
		case field:
			value = in.Text()
		default:
			in.Value()
		}
	})
	return group, version, value
}

func (u *User) read(in *jsontree.Reader) {
	in.Fields(func(name string) {
		switch name {
		case "username":
			u.Username = in.Text()
		case "uid":
			u.UID = in.Text()
		case "groups":
			u.Groups = in.Strings()
		case "extra":
			u.Extra = map[string][]string{}
			if !in.Fields(func(key string) { u.Extra[key] = in.Strings() }) {
				u.Extra = nil
			}
		default:
			in.Value()
		}
	})
}
