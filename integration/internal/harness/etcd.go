package harness

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// StoredKeys returns the key of every object in etcd, such as /registry/pods/shop/web, in order.
func (c *Cluster) StoredKeys(t T) (keys []string) {
	t.Helper()
	var reply struct{ Kvs []struct{ Key []byte } }
	c.askEtcd(t, "range", map[string]any{"key": []byte("/registry/"), "range_end": []byte("/registry0"), "keys_only": true}, &reply)
	for _, pair := range reply.Kvs {
		keys = append(keys, string(pair.Key))
	}
	if len(keys) == 0 {
		t.Fatalf("etcd has no keys")
	}
	return keys
}

// CreatedSince compares with an earlier StoredKeys, and returns the number of new Events and the other new keys.
func (c *Cluster) CreatedSince(t T, before []string) (events int, others []string) {
	t.Helper()
	for _, key := range c.StoredKeys(t) {
		switch _, old := slices.BinarySearch(before, key); {
		case old:
		case strings.HasPrefix(key, "/registry/events/"):
			events++
		default:
			others = append(others, key)
		}
	}
	return events, others
}

// Compact drops etcd's history, so that no watch or paged list can go on from an earlier revision.
func (c *Cluster) Compact(t T) {
	t.Helper()
	var reply struct{ Header struct{ Revision string } }
	c.askEtcd(t, "range", map[string]any{"key": []byte("/")}, &reply)
	c.askEtcd(t, "compaction", map[string]any{"revision": reply.Header.Revision}, &reply)
}

func (c *Cluster) etcdDir() string { return filepath.Join(c.dir, "etcd") }

// BackUp copies etcd's data, and then moves its revision on as if the backup were much older. The function that it
// returns restarts the control plane from the copy, so that objects and revisions go back.
func (c *Cluster) BackUp(t T, revisions int) (restore func()) {
	t.Helper()
	backup := filepath.Join(t.TempDir(), "etcd")
	c.Etcd.Signal(t, syscall.SIGSTOP)
	err := os.CopyFS(backup, os.DirFS(c.etcdDir()))
	c.Etcd.Signal(t, syscall.SIGCONT)
	Check(t, err)
	for range revisions {
		c.askEtcd(t, "put", map[string]any{"key": []byte("/elsewhere")}, &struct{}{})
	}
	return func() {
		c.APIServer.Kill(t)
		c.Etcd.Kill(t)
		Check(t, os.RemoveAll(c.etcdDir()))
		Check(t, os.Rename(backup, c.etcdDir()))
		c.Etcd.Start(t)
		c.Resume(t)
	}
}

func (c *Cluster) askEtcd(t T, method string, query map[string]any, reply any) {
	t.Helper()
	body, err := json.Marshal(query)
	Check(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	answer, err := Send(ctx, http.DefaultClient, http.MethodPost, c.etcdURL+"/v3/kv/"+method, string(body))
	Check(t, err)
	Check(t, json.Unmarshal(answer, reply))
}
