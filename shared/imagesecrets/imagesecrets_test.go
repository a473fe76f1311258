package imagesecrets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// cluster has a Secret for each name, with one entry of that name.
type cluster struct{}

func (cluster) Get(_ context.Context, ref kube.Ref, into any) error {
	switch ref.Name {
	case "missing":
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	case "forbidden":
		return apierrors.NewForbidden(ref.Resource.GroupResource(), ref.Name, errors.New("no role"))
	}
	return json.Unmarshal(fmt.Appendf(nil, `{"data": {%q: "a2V5"}}`, ref.Name), into)
}

func TestWhichSecretsCanBeUsed(t *testing.T) {
	for secret, want := range map[string]string{
		"plimsoll/cosign.pub": "map[cosign.pub:key] <nil>",
		"shop/tls.key":        "map[tls.key:key] <nil>",
		"plimsoll/tls.key":    "map[] it holds a certificate of Plimsoll's, which no policy may use",
		"shop/missing":        "map[] not found",
		"shop/forbidden":      `map[] secrets "forbidden" is forbidden: no role; the chart's imageVerifier.secretNamespaces and secretNames grant that`,
	} {
		namespace, name, _ := strings.Cut(secret, "/")
		data, err := Reader{Cluster: cluster{}, Namespace: "plimsoll"}.Secret(t.Context(), namespace, name)
		if got := fmt.Sprintf("%s %v", data, err); got != want || errors.Is(err, policy.ErrNotFound) != (name == "missing") {
			t.Errorf("%s: got %s, want %s", secret, got, want)
		}
	}
}
