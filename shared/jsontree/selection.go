package jsontree

// Past these limits a Selection takes the whole value, so that building and applying it stay cheap.
const (
	maxSelectedMembers = 64
	maxSelectedDepth   = 32
)

// Selection is the part of a value that someone reads. The zero value takes a scalar, an object without its members,
// and a list with that much of each element. Lists are transparent, so they keep their length.
//
// It must not be changed once a Reader uses it.
type Selection struct {
	members []selectedMember
	// except, if set, is the only member that is left out.
	except string
	depth  int
	whole  bool
	// wholeObject is whole for an object, but not for a list or for the objects in one.
	wholeObject bool
}

type selectedMember struct {
	name  string
	value *Selection
}

// Key adds the members along a path, and returns the selection of the last.
func (s *Selection) Key(path ...string) *Selection {
	for _, name := range path {
		member := s.member(name)
		if member == nil && (len(s.members) == maxSelectedMembers || s.depth == maxSelectedDepth || s.except != "") {
			s.All()
		}
		switch {
		case s.whole:
			return s
		case member == nil:
			member = &Selection{depth: s.depth + 1}
			s.members = append(s.members, selectedMember{name, member})
		}
		s = member
	}
	return s
}

// All adds the whole value.
func (s *Selection) All() { s.whole, s.members = true, nil }

// IsAll reports whether nothing is left out.
func (s *Selection) IsAll() bool { return s.whole }

// AllOfObject adds the whole value if it is an object. It is for a reader that counts or visits entries,
// and does not know whether they are those of a list.
func (s *Selection) AllOfObject() { s.wholeObject = true }

// AllBut adds every member but the named one, which stays selected if it already is.
func (s *Selection) AllBut(name string) {
	if s.member(name) != nil || s.except != "" {
		s.All()
	}
	s.except, s.members = name, nil
}

func (s *Selection) member(name string) *Selection {
	for i := range s.members {
		if s.members[i].name == name {
			return s.members[i].value
		}
	}
	return nil
}

// SelectedObject is Object for a part of it, or for all of it if selection is nil. What is left out must be valid too.
func (r *Reader) SelectedObject(selection *Selection) map[string]any {
	if selection == nil || selection.whole || selection.wholeObject {
		return r.Object()
	}
	if !r.expect('{', "an object") {
		return nil
	}
	return r.selectedMembers(selection)
}

func (r *Reader) selected(s *Selection, inList bool) any {
	switch next := r.peek(); {
	case s.whole:
	case next == '{' && (inList || !s.wholeObject):
		return r.selectedMembers(s)
	case next == '[':
		return r.list(s)
	}
	return r.Value()
}

func (r *Reader) selectedMembers(s *Selection) map[string]any {
	r.spend(objectBytes(smallObject))
	object := map[string]any{}
	for more := r.open('}'); more; more = r.next('}') {
		name := r.name()
		switch member := s.member(name); {
		case member != nil:
			object[name] = r.selected(member, false)
		case s.except != "" && name != s.except:
			object[name] = r.Value()
		default:
			r.Skip()
			continue
		}
		if len(object) > smallObject {
			r.spend(memberBytes)
		}
	}
	return object
}
