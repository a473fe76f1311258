package cluster

import (
	"net/url"
	"path"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

// collection is a feed's target as the API server addresses it.
type collection struct {
	api    api
	target feed.Target
	kind   string
}

// call asks for metadata where that is enough, but accepts whole objects from an API that cannot do that.
func (c collection) call(query url.Values, metadataKind string) call {
	t := c.target
	location := groupVersionPath(t.Group, t.Version)
	if t.Namespace != "" {
		location = path.Join(location, "namespaces", t.Namespace)
	}
	if t.Selector != "" {
		query.Set("labelSelector", t.Selector)
	}
	accept := acceptJSON
	if t.MetadataOnly {
		accept = "application/json;as=" + metadataKind + ";g=meta.k8s.io;v=v1," + acceptJSON
	}
	return call{path: path.Join(location, t.Resource), query: query, accept: accept}
}

// identify reads an object's key and resourceVersion. The object shares raw.
func (c collection) identify(raw []byte) (object feed.Object, version string, err error) {
	var head struct {
		Metadata struct {
			Namespace       string `json:"namespace"`
			Name            string `json:"name"`
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(raw, &head, lenient()); err != nil || head.Metadata.Name == "" {
		return object, "", errMalformed
	}
	return feed.Object{
		APIVersion: path.Join(c.target.Group, c.target.Version), Kind: c.kind,
		Namespace: head.Metadata.Namespace, Name: head.Metadata.Name,
		Revision: revisionOf(head.Metadata.ResourceVersion), JSON: raw,
	}, head.Metadata.ResourceVersion, nil
}

// revisionOf returns zero for a resourceVersion that is not a number, as an aggregated API's may be.
func revisionOf(version string) uint64 {
	revision, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return 0
	}
	return revision
}
