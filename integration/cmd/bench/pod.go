package main

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// podJSON is a two-container Pod, as the API server has defaulted it, that meets the restricted Pod Security
// Standard unless it is privileged. Names and values follow i, so that no cache of results can help.
func podJSON(i int, namespace string, privileged bool) string {
	return fmt.Sprintf(`{"kind":"Pod","apiVersion":"v1","metadata":{"name":"web-%[1]d","namespace":%[2]q,`+
		`"labels":{"app":"web","app.kubernetes.io/name":"web","team":"shop","pod-template-hash":"%08[1]x"},`+
		`"annotations":{"example.com/revision":"%[1]d"}},`+
		`"spec":{"volumes":[{"name":"scratch","emptyDir":{}},{"name":"config","configMap":{"name":"config-%[1]d","defaultMode":420}}],`+
		`"containers":[%[3]s,%[4]s],"restartPolicy":"Always","terminationGracePeriodSeconds":30,"dnsPolicy":"ClusterFirst",`+
		`"serviceAccountName":"default","securityContext":{"runAsUser":%[5]d,"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}},`+
		`"schedulerName":"default-scheduler","tolerations":[`+
		`{"key":"node.kubernetes.io/not-ready","operator":"Exists","effect":"NoExecute","tolerationSeconds":300},`+
		`{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}],`+
		`"priority":0,"enableServiceLinks":true,"preemptionPolicy":"PreemptLowerPriority"},"status":{}}`,
		i, namespace, containerJSON("app", i, 8080, false), containerJSON("proxy", i, 9090, privileged), 1000+i%60000)
}

func containerJSON(name string, i, port int, privileged bool) string {
	return fmt.Sprintf(`{"name":%[1]q,"image":%[6]q,`+
		`"ports":[{"containerPort":%[3]d,"protocol":"TCP"}],"env":[{"name":"SHARD","value":"%[2]d"}],`+
		`"resources":{"limits":{"cpu":"500m","memory":"%[4]dMi"},"requests":{"cpu":"100m","memory":"64Mi"}},`+
		`"readinessProbe":{"httpGet":{"path":"/healthz","port":%[3]d,"scheme":"HTTP"}},`+
		`"volumeMounts":[{"name":"scratch","mountPath":"/tmp"}],"terminationMessagePath":"/dev/termination-log",`+
		`"terminationMessagePolicy":"File","imagePullPolicy":"IfNotPresent",`+
		`"securityContext":{"capabilities":{"drop":["ALL"]},"privileged":%[5]t,"readOnlyRootFilesystem":true,"allowPrivilegeEscalation":%[5]t}}`,
		name, i, port, 128+i%128, privileged, imageOf(name, i))
}

func imageOf(container string, i int) string {
	return fmt.Sprintf("registry.example.com/shop/%s:1.%d.0", container, i)
}

// review is one request, and the verdict that it must get.
type review struct {
	uid    string
	body   string
	denial string // empty if it must be allowed, or else a word of the reason
}

func (o options) review(i int, privileged bool) review {
	r := o.podCreation(i, o.namespaceOf(i), podJSON(i, o.namespaceOf(i), privileged))
	if privileged {
		r.denial = "privileged"
	}
	return r
}

// pods is a source of reviews for load.
func (o options) pods(privileged bool) func(i int) review {
	return func(i int) review { return o.review(i, privileged) }
}

func (o options) podCreation(i int, namespace, pod string) review {
	return o.creation(i, metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, "pods", namespace, pod)
}

func (o options) creation(i int, of metav1.GroupVersionKind, plural, namespace, object string) review {
	version := `{"group":"` + of.Group + `","version":"` + of.Version + `",`
	kind, resource := version+`"kind":"`+of.Kind+`"}`, version+`"resource":"`+plural+`"}`
	r := review{uid: fmt.Sprintf("00000000-0000-4000-8000-%012x", i)}
	r.body = fmt.Sprintf(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":%[1]q,`+
		`"kind":%[2]s,"resource":%[3]s,"requestKind":%[2]s,"requestResource":%[3]s,"name":"web-%[4]d","namespace":%[5]q,"operation":"CREATE",`+
		`"userInfo":{"username":"user-%[6]d","groups":["developers","system:authenticated"]},"object":%[7]s,"oldObject":null,"dryRun":false,`+
		`"options":{"kind":"CreateOptions","apiVersion":"meta.k8s.io/v1"}}}`,
		r.uid, kind, resource, i, namespace, i%o.scaled(crowdNamespaces), object)
	return r
}
