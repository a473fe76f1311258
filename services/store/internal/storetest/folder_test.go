package storetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/services/store/internal/folder"
	"github.com/plimsoll-io/plimsoll/services/store/internal/server"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	brokenYAML = "apiVersion: example.io/v1\nkind: Policy\nmetadata:\n  name: [\n"
	// scanned is enough for a change to be found and to settle.
	scanned = 2 * time.Second
)

func policy(name, value string) string {
	return fmt.Sprintf("apiVersion: example.io/v1\nkind: Policy\nmetadata:\n  name: %s\nspec:\n  value: %s\n", name, value)
}

func policies() storeclient.Subscription {
	return storeclient.Subscription{Group: "example.io", Version: "v1", Resource: "policies"}
}

// policyFolder is a real folder with a store and a subscriber to its policies.
type policyFolder struct {
	*rig
	*consumer
	t     tb
	root  string
	store *store
	conn  *storeclient.Client
}

func newPolicyFolder(t *testing.T, files map[string]string) *policyFolder {
	s := &policyFolder{rig: newRig(t), t: t, root: filepath.Join(t.TempDir(), "policies")}
	check(t, os.Mkdir(s.root, 0o755))
	for name, content := range files {
		s.write(name, content)
	}
	timing := folder.DefaultTiming()
	timing.PollOnly = true
	s.serve(timing)
	synctest.Wait()
	return s
}

func (s *policyFolder) serve(timing folder.Timing) {
	s.store = s.addStore(func(metrics *prometheus.Registry) (source, server.Access) {
		return must(folder.Open(s.root, timing, s.log, metrics)), nil
	})
	s.conn = s.client()
	s.consumer = s.subscribe(s.conn, policies())
}

func (s *policyFolder) path(name string) string { return filepath.Join(s.root, name) }

// write stamps the file by the fake clock.
func (s *policyFolder) write(name, content string) {
	check(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	check(s.t, os.WriteFile(s.path(name), []byte(content), 0o644))
	check(s.t, os.Chtimes(s.path(name), time.Now(), time.Now()))
}

func (s *policyFolder) wantChanges(want string) {
	s.t.Helper()
	pass(scanned)
	if got := s.changes(); got != want {
		s.t.Fatalf("changes = %q, want %q; log:\n%s", got, want, &s.logs)
	}
}

func (s *policyFolder) wantLogged(part string) {
	s.t.Helper()
	if got := strings.Count(s.logs.String(), part); got != 1 {
		s.t.Fatalf("%q is logged %d times in:\n%s", part, got, &s.logs)
	}
}

func TestFolderServesObjectsWithOrigins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newPolicyFolder(t, map[string]string{
			"a.yaml":    "# Two policies\r\n" + policy("one", "x") + "---\n" + strings.Replace(policy("two", "x"), "/v1", "/v1alpha1", 1),
			"notes.txt": "not a manifest",
			"more/b.json": `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c","namespace":"a","labels":{"k":"v"}}}` +
				`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"d","namespace":"a"}}` +
				`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"e","namespace":"b","labels":{"k":"v"}}}`,
			"secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s, annotations: {a: canary}}\nstringData: {k: canary}\n",
		})
		s.want(storeclient.Ready, "one", "two")
		two, _, _ := s.Get(storeclient.Key{Name: "two"})
		document := manifest.Document{File: two.Origin.File, Line: two.Origin.Line, Source: two.Origin.Source}
		if line := document.LineOf("spec.value"); document.File != s.path("a.yaml") || line != 14 {
			t.Errorf("spec.value is at %s:%d", document.File, line)
		}

		narrow := s.subscribe(s.conn, storeclient.Subscription{Version: "v1", Resource: "configmaps", Namespace: "a", LabelSelector: "k=v"})
		secrets := s.subscribe(s.conn, storeclient.Subscription{Version: "v1", Resource: "secrets"})
		none := s.subscribe(s.conn, widgets())
		discoveries := make(chan storeclient.Discovery, 1)
		s.conn.WatchDiscovery(context.Background(), func(d storeclient.Discovery) { discoveries <- d })
		synctest.Wait()
		narrow.want(storeclient.Ready, "a/c")
		none.want(storeclient.Ready)
		secret, _, _ := secrets.Get(storeclient.Key{Namespace: "default", Name: "s"})
		if got := string(secret.JSON) + string(secret.Origin.Source); got != `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s","namespace":"default"}}` {
			t.Errorf("the Secret is served as %s", got)
		}

		var got []string
		for _, r := range (<-discoveries).Resources {
			got = append(got, fmt.Sprintf("%s/%s %s %s namespaced=%v preferred=%v", r.Group, r.Version, r.Kind, r.Plural, r.Namespaced, r.Preferred))
		}
		if diff := cmp.Diff([]string{
			"/v1 ConfigMap configmaps namespaced=true preferred=true",
			"/v1 Secret secrets namespaced=true preferred=true",
			"example.io/v1 Policy policies namespaced=false preferred=true",
			"example.io/v1alpha1 Policy policies namespaced=false preferred=false",
		}, got); diff != "" {
			t.Error(diff)
		}
		if _, err := s.conn.MergeSchema(t.Context(), "", "v1", "ConfigMap"); !errors.Is(err, storeclient.ErrNoSchema) {
			t.Errorf("MergeSchema: %v", err)
		}
	})
}

func TestFilesForOtherToolsAreNotBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newPolicyFolder(t, map[string]string{
			"a.yaml":                 policy("one", "x"),
			"kustomization.yaml":     "resources: [a.yaml]\n",
			"test/kyverno-test.yaml": "name: older-format\npolicies: [../a.yaml]\n",
			"test/values.yaml":       "apiVersion: cli.kyverno.io/v1alpha1\nkind: Values\n",
			"typo.yaml":              "apiversion: v1\nkind: Pod\n",
		})
		s.want(storeclient.Ready, "one")
		s.wantLogged("a file is broken")
		s.wantLogged("typo.yaml:1: apiVersion is missing")
	})
}

func TestFolderSavesLeaveNoGap(t *testing.T) {
	// Each save is slow enough for a scan to fall in the middle of it.
	for name, save := range map[string]func(*policyFolder){
		"rename over": func(s *policyFolder) {
			s.write(".a.yaml.tmp", policy("one", "new"))
			pass(300 * time.Millisecond)
			check(s.t, os.Rename(s.path(".a.yaml.tmp"), s.path("a.yaml")))
		},
		"rename away": func(s *policyFolder) {
			check(s.t, os.Rename(s.path("a.yaml"), s.path("a.yaml~")))
			pass(300 * time.Millisecond)
			s.write("a.yaml", policy("one", "new"))
		},
		"truncate": func(s *policyFolder) {
			s.write("a.yaml", "")
			pass(time.Minute)
			s.write("a.yaml", policy("one", "new"))
		},
		"piece by piece": func(s *policyFolder) {
			content := policy("one", "new")
			for i := range content {
				s.write("a.yaml", content[:i+1])
				pass(50 * time.Millisecond)
			}
		},
		"move to another file": func(s *policyFolder) {
			check(s.t, os.Remove(s.path("a.yaml")))
			pass(300 * time.Millisecond)
			s.write("new/deep/z.yaml", policy("one", "new"))
		},
	} {
		bubble(t, name, func(t *testing.T) {
			s := newPolicyFolder(t, map[string]string{"a.yaml": policy("one", "old")})
			pass(900 * time.Millisecond)
			s.take()
			save(s)
			s.wantChanges("+one")
			if got := s.content()["one"]; !strings.Contains(got, "new") {
				t.Errorf("got %s", got)
			}
			s.store.wantMetric("folder_problems", 0)
		})
	}
}

func TestFolderMountedFromAConfigMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newPolicyFolder(t, nil)
		swap := func(to string) {
			check(t, os.Symlink(to, s.path("..data_tmp")))
			check(t, os.Rename(s.path("..data_tmp"), s.path("..data")))
		}
		s.write("..1/a.yaml", policy("one", "1"))
		s.write("..1/b.yaml", policy("two", "1"))
		s.write("..2/a.yaml", policy("one", "2")) // of the same size and time
		swap("..1")
		check(t, os.Symlink("..data/a.yaml", s.path("a.yaml")))
		check(t, os.Symlink("..data/b.yaml", s.path("b.yaml")))
		pass(scanned)
		s.want(storeclient.Ready, "one", "two")
		s.take()

		swap("..2")
		check(t, os.RemoveAll(s.path("..1")))
		s.wantChanges("+one")
		check(t, os.Remove(s.path("b.yaml")))
		s.wantChanges("-two")
	})
}

func TestBrokenFileKeepsItsObjectsAndTakesNothingDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newPolicyFolder(t, map[string]string{"a.yaml": policy("one", "1") + "---\n" + policy("two", "1"), "b.yaml": policy("other", "1")})
		s.take()
		s.write("a.yaml", policy("one", "2")+"---\n"+brokenYAML)
		s.write("b.yaml", policy("other", "2"))
		s.wantChanges("+other")
		s.wantLogged("file=" + s.path("a.yaml") + " line=11")
		s.store.wantMetric("folder_problems", 1)

		s.write("a.yaml", brokenYAML)
		s.store.restart()
		s.wantChanges("")
		s.want(storeclient.Ready, "one", "other", "two")

		s.write("a.yaml", policy("one", "1"))
		s.wantChanges("-two")
		s.write("a.yaml", "# Nothing for now.\n")
		s.wantChanges("-one")
	})
}

func TestSoundDocumentsOfABrokenFileAreServed(t *testing.T) {
	for message, document := range map[string]string{
		"apiVersion is missing":          "kind: Pod\n",
		"kind is missing":                "apiVersion: v1\n",
		"metadata.name is missing":       "apiVersion: v1\nkind: Pod\n",
		"labels must map strings":        "apiVersion: v1\nkind: Pod\nmetadata: {name: p, labels: {a: 1}}\n",
		"metadata.namespace has a slash": "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: a/b}\n",
	} {
		bubble(t, message, func(t *testing.T) {
			s := newPolicyFolder(t, map[string]string{"a.yaml": document + "---\n" + policy("one", "1")})
			s.want(storeclient.Ready, "one")
			s.wantLogged(message)
		})
	}
}

func TestDuplicatesAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newPolicyFolder(t, map[string]string{"a.yaml": policy("one", "first"), "b.yaml": policy("one", "second")})
		s.wantLogged(s.path("b.yaml") + `:1: Policy \"one\" is already defined at ` + s.path("a.yaml") + ":1")
		before := s.content()["one"]
		s.take()
		check(t, os.Remove(s.path("a.yaml")))
		s.wantChanges("+one")
		if after := s.content()["one"]; !strings.Contains(before, "first") || !strings.Contains(after, "second") {
			t.Errorf("before: %s\nafter: %s", before, after)
		}
	})
}

func TestVanishedFolderIsNotEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newPolicyFolder(t, map[string]string{"a.yaml": policy("one", "1")})
		check(t, os.RemoveAll(s.root))
		pass(time.Minute)
		s.want(storeclient.Unavailable, "one")
		s.wantMessage("no such file or directory")
		if _, err := folder.Open(s.root, folder.DefaultTiming(), s.log, nil); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("Open: %v", err)
		}
		s.write("b.yaml", policy("two", "1"))
		pass(scanned)
		s.want(storeclient.Ready, "two")
	})
}

// This one runs on the real clock, with polling as good as off.
func TestFolderChangesAreAnnounced(t *testing.T) {
	s := &policyFolder{rig: newRig(t), t: t, root: t.TempDir()}
	s.write("sub/a.yaml", policy("first", "1"))
	timing := folder.DefaultTiming()
	timing.Poll = time.Hour
	s.serve(timing)
	check(t, s.WaitSynced(t.Context()))
	for _, name := range []string{"top", "sub/old", "new/deep/one", "new/deep/two"} {
		key := storeclient.Key{Name: filepath.Base(name)}
		s.write(name+".yaml", policy(key.Name, "1"))
		for deadline, found := time.Now().Add(time.Minute), false; !found; _, found, _ = s.Get(key) {
			time.Sleep(10 * time.Millisecond)
			if time.Now().After(deadline) {
				t.Fatalf("%s did not arrive", name)
			}
		}
	}
}
