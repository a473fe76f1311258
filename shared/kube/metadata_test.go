package kube

import (
	"bytes"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestACutMetadataListDoesNotPassForAShorterOne(t *testing.T) {
	content, listErr := (&metav1.PartialObjectMetadataList{
		ListMeta: metav1.ListMeta{ResourceVersion: "9"},
		Items:    []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}},
	}).Marshal()
	envelope, err := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{Kind: "PartialObjectMetadataList"}, Raw: content}).Marshal()
	if err := errors.Join(listErr, err); err != nil {
		t.Fatal(err)
	}
	reply := append([]byte(protobufPrefix), envelope...)
	for length := range len(reply) + 1 {
		names := ""
		list, err := readMetadataList(bytes.NewReader(reply[:length]), func(object *metav1.ObjectMeta) { names += object.Name })
		whole := list.ResourceVersion == "9" && names == "ab"
		if err == nil && !whole || err != nil && length == len(reply) {
			t.Errorf("%d of %d bytes gave %q at %q, and the error %v", length, len(reply), names, list.ResourceVersion, err)
		}
	}
}
