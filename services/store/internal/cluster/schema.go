package cluster

import (
	"bytes"
	"context"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const schemaTimeout = 30 * time.Second

// schema is one named schema, without its descriptions.
type schema struct {
	json  []byte
	refs  []string
	kinds []metav1.GroupVersionKind
}

// MergeSchema returns a JSON object of the named schemas that a kind needs, or nil if the kind has none.
// One call runs at a time, and nothing is cached.
func (s *Source) MergeSchema(ctx context.Context, group, version, kind string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, schemaTimeout)
	defer cancel()
	if err := s.readingSchema.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.readingSchema.Release(1)
	r, err := s.api.do(ctx, call{path: path.Join("openapi/v3", groupVersionPath(group, version)), accept: acceptJSON})
	if codeOf(err) == http.StatusNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer r.close()
	schemas := map[string]*schema{}
	err = r.member("components", func() error {
		return r.member("schemas", func() error {
			return r.members(func(name string) (err error) {
				schemas[name], err = readSchema(r)
				return err
			})
		})
	})
	if err != nil {
		return nil, err
	}
	return neededBy(metav1.GroupVersionKind{Group: group, Version: version, Kind: kind}, schemas)
}

// member reads one member of an object and skips the others.
func (r *reply) member(wanted string, read func() error) error {
	return r.members(func(name string) error {
		if name == wanted {
			return read()
		}
		return r.skip()
	})
}

func neededBy(kind metav1.GroupVersionKind, schemas map[string]*schema) ([]byte, error) {
	var queue []string
	for name, s := range schemas {
		if slices.Contains(s.kinds, kind) {
			queue = append(queue, name)
		}
	}
	if len(queue) == 0 {
		return nil, nil
	}
	needed := map[string]jsontext.Value{}
	for i := 0; i < len(queue); i++ {
		if s := schemas[queue[i]]; s != nil && needed[queue[i]] == nil {
			needed[queue[i]] = s.json
			queue = append(queue, s.refs...)
		}
	}
	return json.Marshal(needed, json.Deterministic(true))
}

// schemaCopier copies a schema token by token. It follows the grammar, since "description" may also be
// the name of a property, or a key in a default value.
type schemaCopier struct {
	in  *reply
	out *jsontext.Encoder
	schema
}

func readSchema(r *reply) (*schema, error) {
	var buffer bytes.Buffer
	c := schemaCopier{in: r, out: jsontext.NewEncoder(&buffer)}
	err := c.copySchema()
	return &schema{bytes.Clone(buffer.Bytes()), c.refs, c.kinds}, err
}

// copySchema also takes a list of schemas, or a boolean in place of one.
func (c *schemaCopier) copySchema() error {
	switch c.in.PeekKind() {
	case '{':
		return c.between(jsontext.BeginObject, jsontext.EndObject, func() error { return c.in.members(c.copyKeyword) })
	case '[':
		return c.between(jsontext.BeginArray, jsontext.EndArray, func() error { return c.in.elements(c.copySchema) })
	default:
		_, err := c.copyValue()
		return err
	}
}

func (c *schemaCopier) copyKeyword(keyword string) error {
	if keyword == "description" {
		return c.in.skip()
	}
	if err := c.out.WriteToken(jsontext.String(keyword)); err != nil {
		return err
	}
	switch keyword {
	case "items", "additionalProperties", "allOf", "anyOf", "oneOf", "not":
		return c.copySchema()
	case "properties":
		return c.between(jsontext.BeginObject, jsontext.EndObject, func() error { return c.in.members(c.copyProperty) })
	}
	value, err := c.copyValue()
	switch {
	case err != nil:
	case keyword == "$ref":
		var ref string
		err = json.Unmarshal(value, &ref)
		c.refs = append(c.refs, strings.TrimPrefix(ref, "#/components/schemas/"))
	case keyword == "x-kubernetes-group-version-kind":
		err = json.Unmarshal(value, &c.kinds)
	}
	return err
}

func (c *schemaCopier) copyProperty(name string) error {
	if err := c.out.WriteToken(jsontext.String(name)); err != nil {
		return err
	}
	return c.copySchema()
}

func (c *schemaCopier) copyValue() (jsontext.Value, error) {
	value, err := c.in.ReadValue()
	if err != nil {
		return nil, c.in.explain(err)
	}
	return value, c.out.WriteValue(value)
}

func (c *schemaCopier) between(begin, end jsontext.Token, content func() error) error {
	if err := c.out.WriteToken(begin); err != nil {
		return err
	}
	if err := content(); err != nil {
		return err
	}
	return c.out.WriteToken(end)
}
