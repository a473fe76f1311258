package folder

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

// contents is the folder as of one scan. It is immutable.
type contents struct {
	revision uint64
	count    int
	objects  map[schema.GroupResource][]*object
	held     []string
	// awaited says what is wrong with each file that new subscribers wait for.
	awaited   []string
	discovery *storev1.Discovery
	problems  []problem
}

type problem struct {
	summary string
	file    string
	line    int
	detail  string
}

// collect resolves duplicates in favour of the first by path, except that a file that is missing comes last.
func collect(files map[string]*file, revision uint64) *contents {
	c := &contents{revision: revision, objects: map[schema.GroupResource][]*object{}}
	first := map[identity]*object{}
	var missing []*object
	for _, path := range slices.Sorted(maps.Keys(files)) {
		f := files[path]
		if f.held() {
			c.held = append(c.held, validName(path))
		}
		if f.awaited {
			c.awaited = append(c.awaited, awaitedFile(path, f.err))
		}
		if f.err != nil {
			c.problems = append(c.problems, brokenFile(path, f.err))
		}
		if f.seen == nil {
			missing = append(missing, f.objects...)
			continue
		}
		for _, o := range f.objects {
			if winner := c.add(first, o); winner != o {
				c.problems = append(c.problems, problem{
					"ignoring a duplicate", path, int(o.Origin.GetLine()),
					fmt.Sprintf("%s: %s %q is already defined at %s", o.place(), o.Kind, o.Name, winner.place()),
				})
			}
		}
	}
	for _, o := range missing {
		c.add(first, o)
	}
	c.count, c.discovery = len(first), discover(c.objects)
	return c
}

func awaitedFile(path string, err error) string {
	if err == nil {
		return path + " is still being written"
	}
	return err.Error()
}

// incomplete says why the contents may lack a policy, or returns "".
func (c *contents) incomplete() string {
	if len(c.awaited) == 0 {
		return ""
	}
	text := fmt.Sprintf("a file that may hold policies has not been read since the store started: %.500s", c.awaited[0])
	if len(c.awaited) > 1 {
		text += fmt.Sprintf(" (and %d more)", len(c.awaited)-1)
	}
	return text
}

// add returns the object that is in force under o's identity.
func (c *contents) add(first map[identity]*object, o *object) *object {
	if winner := first[o.identity()]; winner != nil {
		return winner
	}
	first[o.identity()] = o
	c.objects[o.resource] = append(c.objects[o.resource], o)
	return o
}

func brokenFile(path string, err error) problem {
	p := problem{summary: "a file is broken; its previous objects stay in force", file: path, detail: err.Error()}
	if located, ok := errors.AsType[*manifest.Error](err); ok {
		p.line = located.Line
	}
	return p
}

// report logs the problems that are new.
func (c *contents) report(log *slog.Logger, previous *contents) {
	known := map[problem]bool{}
	for _, p := range previous.problems {
		known[p] = true
	}
	for _, p := range c.problems {
		if !known[p] {
			log.Error(p.summary, "file", p.file, "line", p.line, "error", p.detail)
		}
	}
	if cause := c.incomplete(); cause != "" && cause != previous.incomplete() {
		log.Warn("services that have no policies yet must wait", "cause", cause)
	}
	log.Info("read the folder", "objects", c.count, "problems", len(c.problems))
}

// discover takes a resource to be namespaced if any of its objects has a namespace.
func discover(objects map[schema.GroupResource][]*object) *storev1.Discovery {
	resources := map[schema.GroupVersion][]*storev1.Resource{}
	for key, all := range objects {
		resource := &storev1.Resource{
			Plural: key.Resource, Kind: all[0].Kind, Verbs: []string{"get", "list", "watch"},
			Namespaced: slices.ContainsFunc(all, func(o *object) bool { return o.Namespace != "" }),
		}
		for _, o := range all {
			if gv := (schema.GroupVersion{Group: key.Group, Version: o.version}); !slices.Contains(resources[gv], resource) {
				resources[gv] = append(resources[gv], resource)
			}
		}
	}
	order := slices.SortedFunc(maps.Keys(resources), func(a, b schema.GroupVersion) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	})
	discovery := &storev1.Discovery{}
	for i, gv := range order {
		slices.SortFunc(resources[gv], func(a, b *storev1.Resource) int { return cmp.Compare(a.GetPlural(), b.GetPlural()) })
		discovery.GroupVersions = append(discovery.GroupVersions, &storev1.GroupVersion{
			Group: gv.Group, Version: gv.Version, Preferred: i == 0 || order[i-1].Group != gv.Group, Resources: resources[gv],
		})
	}
	return discovery
}
