package reports

import (
	"encoding/json"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Stored is what a stored report's metadata says.
type Stored struct {
	// Name is the UID of the object that it is about.
	Namespace, Name string
	// Subject is empty if the object was deleted and left its report an orphan.
	Subject schema.GroupKind
	Digest  Digest
	Basis   Basis
	// Version keeps a deletion from removing a report that has been written since.
	Version metav1.Preconditions
}

// Read takes an item of a list. It gives nil for someone else's report: one without our label, or not about one object.
func Read(item []byte) (*Stored, error) {
	var report metav1.PartialObjectMetadata
	if err := json.Unmarshal(item, &report); err != nil {
		return nil, err
	}
	if report.Labels[managedBy] != kyverno {
		return nil, nil
	}
	s := &Stored{
		Namespace: report.Namespace, Name: report.Name, Digest: Unknown,
		Version: metav1.Preconditions{UID: new(report.UID), ResourceVersion: new(report.ResourceVersion)},
	}
	text, ours := report.Annotations[digestAnnotation]
	owner := slices.IndexFunc(report.OwnerReferences, func(owner metav1.OwnerReference) bool { return string(owner.UID) == report.Name })
	if owner < 0 {
		if !ours {
			return nil, nil
		}
		return s, nil
	}
	s.Subject = schema.FromAPIVersionAndKind(report.OwnerReferences[owner].APIVersion, report.OwnerReferences[owner].Kind).GroupKind()
	if digest, err := strconv.ParseUint(text, 16, 64); err == nil && !edited(report.ManagedFields) {
		basis, _ := strconv.ParseUint(report.Annotations[basisAnnotation], 16, 64) // Most reports have none.
		s.Digest, s.Basis = max(Digest(digest), Unknown), Basis(basis)
	}
	return s, nil
}

// edited reports whether someone has changed or removed the results since they were applied, which takes the
// field from its manager. A report without managedFields counts as unedited.
func edited(managers []metav1.ManagedFieldsEntry) bool {
	return len(managers) > 0 && !slices.ContainsFunc(managers, func(entry metav1.ManagedFieldsEntry) bool {
		var owned struct {
			Results *struct{} `json:"f:results"`
		}
		return entry.Manager == Manager && entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) == nil && owned.Results != nil
	})
}
