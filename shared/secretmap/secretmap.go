// Package secretmap keeps small compressed values in a fixed set of Secrets, for data that may quote a Secret.
//
// The chart creates the Secrets empty, so a service needs only get and patch on their names. Each write is a merge
// patch of its own keys, so several processes can write at once. A Map is safe for concurrent use.
package secretmap

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	maxSecretBytes = 1 << 20
	maxValueBytes  = 64 << 20
)

// ErrFull is wrapped by the error for a value that does not fit.
var ErrFull = errors.New("is full")

// Client is the part of kube.Client that a Map needs.
type Client interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	Create(ctx context.Context, ref kube.Ref, object, into any) error
	Patch(ctx context.Context, ref kube.Ref, kind types.PatchType, patch, into any) error
}

// Map is the Secrets Name-0 to Name-(Shards-1).
type Map struct {
	Client          Client
	Namespace, Name string
	Shards          int
}

// Shard is the content of one Secret, as it was read and then written through this value. It belongs to one goroutine.
type Shard struct {
	// Packed holds the values in the form that Unpack takes.
	Packed map[string][]byte

	client Client
	ref    kube.Ref
}

type secret struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata,omitzero"`
	Data     map[string][]byte `json:"data"`
}

// IndexOf says which Secret holds a key. Keys that agree up to their first dot share one.
func (m Map) IndexOf(key string) int {
	group, _, _ := strings.Cut(key, ".")
	hash := fnv.New32a()
	_, _ = io.WriteString(hash, group) // A hash takes all that it is given.
	return int(hash.Sum32()>>8) % m.Shards
}

// Read takes a Secret that does not exist for an empty one.
func (m Map) Read(ctx context.Context, index int) (*Shard, error) {
	s := &Shard{client: m.Client, ref: kube.Ref{
		Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Namespace: m.Namespace, Name: fmt.Sprintf("%s-%d", m.Name, index),
	}}
	stored := secret{}
	if err := m.Client.Get(ctx, s.ref, &stored); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading %s: %w", s, err)
	}
	s.Packed = stored.Data
	if s.Packed == nil {
		s.Packed = map[string][]byte{}
	}
	return s, nil
}

func (s *Shard) String() string { return "the Secret " + s.ref.Namespace + "/" + s.ref.Name }

// OwnerOf returns what follows the last dot of a key.
func OwnerOf(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }

// Share returns how many bytes an owner has, and may have. That is half of what the others leave free, so that
// no owner can take the room of the rest.
func (s *Shard) Share(owner string) (used, limit int) {
	others := 0
	for key, value := range s.Packed {
		if OwnerOf(key) == owner {
			used += len(key) + len(value)
		} else {
			others += len(key) + len(value)
		}
	}
	return used, (maxSecretBytes - others) / 2
}

// Put writes nothing if the key has that value already.
func (s *Shard) Put(ctx context.Context, key string, value []byte) error {
	if len(value) > maxValueBytes {
		return fmt.Errorf("%s %w", s, ErrFull)
	}
	packed, err := pack(value)
	if err != nil || bytes.Equal(packed, s.Packed[key]) {
		return err
	}
	used, limit := s.Share(OwnerOf(key))
	if old, found := s.Packed[key]; found {
		used -= len(key) + len(old)
	}
	if used+len(key)+len(packed) > limit {
		return fmt.Errorf("%s %w", s, ErrFull)
	}
	content := secret{Data: map[string][]byte{key: packed}}
	err = s.client.Patch(ctx, s.ref, types.MergePatchType, content, nil)
	if apierrors.IsNotFound(err) {
		// Nobody has installed the chart, as under `plimsoll up`.
		content.APIVersion, content.Kind, content.Metadata.Name = "v1", "Secret", s.ref.Name
		err = s.client.Create(ctx, s.ref, content, nil)
		if apierrors.IsAlreadyExists(err) {
			err = s.client.Patch(ctx, s.ref, types.MergePatchType, content, nil)
		} else if err != nil {
			err = fmt.Errorf("it does not exist, and installing the chart again would create it: %w", err)
		}
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", s, err)
	}
	s.Packed[key] = packed
	return nil
}

// Delete writes nothing if there are no keys.
func (s *Shard) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	removal := secret{Data: map[string][]byte{}}
	for _, key := range keys {
		removal.Data[key] = nil
	}
	if err := s.client.Patch(ctx, s.ref, types.MergePatchType, removal, nil); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing %s: %w", s, err)
	}
	for _, key := range keys {
		delete(s.Packed, key)
	}
	return nil
}

func pack(value []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(value)
	err = errors.Join(err, writer.Close())
	return bytes.Clone(packed.Bytes()), err
}

// Unpack returns the value that was put.
func Unpack(packed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, maxValueBytes))
}
