package harness

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/loopback"
)

// LaunchPod does for one Deployment what a kubelet would. It has the API server judge the Pod, waits for its
// Secrets, and runs the image's binary with the container's arguments and the token of its ServiceAccount.
// Only addresses and mount paths are changed, to loopback and temporary folders. Mounted Secrets are not updated.
func (e *Env) LaunchPod(t T, cluster *Cluster, namespace, deploymentName string) *Service {
	t.Helper()
	var deployment appsv1.Deployment
	ref := kube.Ref{Resource: appsv1.SchemeGroupVersion.WithResource("deployments"), Namespace: namespace, Name: deploymentName}
	Check(t, cluster.Client.Get(context.Background(), ref, &deployment))
	pod := corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.GenerateName = deploymentName + "-"
	ref = kube.Ref{Resource: corev1.SchemeGroupVersion.WithResource("pods"), Namespace: namespace}
	// A quota admits nothing until its controller has counted.
	Eventually(t, "the Pod to be admitted", func() error { return cluster.Client.Create(context.Background(), ref, pod, nil) })

	container := pod.Spec.Containers[0]
	changes := []string{"=:", "=" + loopback.Host + ":"}
	for _, peer := range []string{"store", "background", "image-verifier"} {
		changes = append(changes, "plimsoll-"+peer+"."+namespace+".svc", loopback.Host)
	}
	for _, mount := range container.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name == mount.Name {
				changes = append(changes, mount.MountPath, cluster.mount(t, namespace, volume.Secret.SecretName))
			}
		}
	}
	s := &Service{OpsAddr: e.Addr(t)}
	args := []string{"--ops-addr=" + s.OpsAddr, "--namespace=" + namespace, "--kubeconfig=" + cluster.accountKubeconfig(t, namespace, pod.Spec.ServiceAccountName)}
	for _, arg := range container.Args {
		args = append(args, strings.NewReplacer(changes...).Replace(arg))
	}
	var variables []string
	for _, variable := range container.Env {
		variables = append(variables, variable.Name+"="+variable.Value)
	}
	binary, _, _ := strings.Cut(path.Base(container.Image), ":")
	s.Process = StartProcess(t, "env", append(append(variables, e.Binary(t, binary)), args...)...)
	s.name = binary
	return s
}

func (c *Cluster) mount(t T, namespace, name string) (dir string) {
	t.Helper()
	var secret corev1.Secret
	ref := kube.Ref{Resource: corev1.SchemeGroupVersion.WithResource("secrets"), Namespace: namespace, Name: name}
	Eventually(t, "the Secret "+name, func() error { return c.Client.Get(context.Background(), ref, &secret) })
	dir = t.TempDir()
	for key, content := range secret.Data {
		Check(t, os.WriteFile(filepath.Join(dir, key), content, 0o600))
	}
	return dir
}
