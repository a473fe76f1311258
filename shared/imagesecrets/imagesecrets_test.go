package imagesecrets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// cluster takes a second for each answer.
type cluster struct{ gets atomic.Int32 }

func (c *cluster) Get(ctx context.Context, ref kube.Ref, into any) error {
	c.gets.Add(1)
	time.Sleep(time.Second)
	data := map[string][]byte{"cosign.pub": []byte("public"), "cosign.key": []byte("private"), ".dockerconfigjson": []byte("login")}
	switch ref.Name {
	case "missing":
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	case "forbidden":
		return apierrors.NewForbidden(ref.Resource.GroupResource(), ref.Name, errors.New("no role"))
	case "flaky":
		return errors.New("etcd is slow")
	case "certificate":
		data["tls.key"] = []byte("private")
	}
	encoded, err := json.Marshal(map[string]any{"data": data})
	return errors.Join(err, ctx.Err(), json.Unmarshal(encoded, into))
}

func TestWhatIsReadAndRemembered(t *testing.T) {
	const usable = "map[.dockerconfigjson:login cosign.pub:public]"
	for secret, want := range map[string]struct {
		text string
		gets int32
	}{
		"plimsoll/keys":        {usable, 1},
		"shop/certificate":     {usable, 1},
		"plimsoll/certificate": {"map[] it holds a certificate of Plimsoll's, which no policy may use", 1},
		"shop/missing":         {"map[] not found", 1},
		"shop/forbidden":       {`map[] secrets "forbidden" is forbidden: no role; the chart's imageVerifier.secretNamespaces and secretNames grant that`, 1},
		"shop/flaky":           {"map[] etcd is slow", 2},
		"shop/../plimsoll/ca":  {"map[] that is not the namespace and name of a Secret", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := &cluster{}
			r := New(c, "plimsoll")
			namespace, name, _ := strings.Cut(secret, "/")
			for range 2 {
				data, err := r.Secret(t.Context(), namespace, name)
				got := fmt.Sprintf("%s", data)
				if err != nil {
					got += " " + err.Error()
				}
				if got != want.text || errors.Is(err, policy.ErrNotFound) != (name == "missing") {
					t.Errorf("%s: got %s, want %s", secret, got, want.text)
				}
			}
			if c.gets.Load() != want.gets {
				t.Errorf("%s was read %d times, want %d", secret, c.gets.Load(), want.gets)
			}
		})
	}
}

func TestCallersShareOneReadUntilItIsOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{}
		r := New(c, "plimsoll")
		hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := r.Secret(hasty, "shop", "keys"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the first caller got %v", err)
		}
		read := func() {
			if _, err := r.Secret(t.Context(), "shop", "keys"); err != nil {
				t.Error(err)
			}
		}
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(read)
		}
		callers.Wait()
		time.Sleep(lifetime)
		read()
		if c.gets.Load() != 2 {
			t.Errorf("the Secret was read %d times, want 2", c.gets.Load())
		}
	})
}
