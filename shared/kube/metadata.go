package kube

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	acceptProtobufMetadata = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	protobufPrefix         = "k8s\x00"

	// The fields of runtime.Unknown and of the PartialObjectMetadataList inside it.
	envelopeContentField = 2
	listMetadataField    = 1
	listItemsField       = 2
)

// ListMetadata makes one list request, and calls each with the metadata of every item. It holds one item at a time, so
// it needs no pages, of which older API servers read all but the first from etcd. It asks for protobuf, which costs the
// API server a fraction of what JSON does, and fails for an API that has none.
func (c *Client) ListMetadata(ctx context.Context, ref Ref, options metav1.ListOptions, each func(*metav1.ObjectMeta)) (list metav1.ListMeta, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := c.collection(http.MethodGet, ref).SpecificallyVersionedParams(&options, c.params, metav1.Unversioned).
		SetHeader("Accept", acceptProtobufMetadata).SetHeader("Accept-Encoding", "identity").Stream(ctx)
	if err != nil {
		return list, err
	}
	defer stream.Close()
	list, err = readMetadataList(stream, each)
	if err != nil {
		return list, fmt.Errorf("read the metadata of %s: %w", ref.Resource.GroupResource(), err)
	}
	return list, nil
}

func readMetadataList(stream io.Reader, each func(*metav1.ObjectMeta)) (list metav1.ListMeta, err error) {
	prefix := make([]byte, len(protobufPrefix))
	if _, err := io.ReadFull(stream, prefix); err != nil || string(prefix) != protobufPrefix {
		return list, errors.Join(errors.New("the reply is not protobuf"), err)
	}
	var buffer bytes.Buffer
	readField := func(number protowire.Number, value io.Reader) error {
		buffer.Reset()
		if _, err := buffer.ReadFrom(io.LimitReader(value, scanPageBytes+1)); err != nil {
			return err
		}
		switch {
		case buffer.Len() > scanPageBytes:
			return fmt.Errorf("an item is %w of %d bytes", ErrOverLimit, scanPageBytes)
		case number == listMetadataField:
			return list.Unmarshal(buffer.Bytes())
		case number == listItemsField:
			var item metav1.PartialObjectMetadata
			if err := item.Unmarshal(buffer.Bytes()); err != nil {
				return err
			}
			each(&item.ObjectMeta)
		}
		return nil
	}
	err = eachField(stream, func(number protowire.Number, value io.Reader) error {
		if number == envelopeContentField {
			return eachField(value, readField)
		}
		_, err := io.Copy(io.Discard, value)
		return err
	})
	if err == nil && list.ResourceVersion == "" {
		return list, errors.New("the list has no resourceVersion")
	}
	return list, err
}

// eachField visits the fields of a protobuf message that has only strings and messages. visit reads the whole value.
func eachField(message io.Reader, visit func(number protowire.Number, value io.Reader) error) error {
	in := bufio.NewReader(message)
	for {
		tag, err := binary.ReadUvarint(in)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		number, kind := protowire.DecodeTag(tag)
		length, err := binary.ReadUvarint(in)
		if err != nil || kind != protowire.BytesType {
			return errors.New("the protobuf is malformed")
		}
		value := &io.LimitedReader{R: in, N: int64(length)} // An overflow is negative, and so fails below.
		if err := visit(number, value); err != nil {
			return err
		}
		if value.N != 0 {
			return io.ErrUnexpectedEOF
		}
	}
}
