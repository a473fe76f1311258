package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// underChartLimits makes every service start in a cgroup with the limits and GOMAXPROCS that the chart gives it. The
// function that it returns reports how many were killed.
func (b *bench) underChartLimits(t harness.T) (conclude func()) {
	containers, started, killed := b.chartContainers(t), 0, 0
	b.env.Wrap = func(t harness.T, service string) []string {
		container, found := containers[service]
		if !found {
			t.Fatalf("the chart has no Deployment for %s", service)
		}
		group, err := limitedTo(t, int(container.Resources.Limits.Cpu().MilliValue()), int(memoryLimitMiB(container)))
		harness.Check(t, err)
		started++
		t.Cleanup(func() {
			count, err := group.killed()
			harness.Check(t, err)
			killed += count
		})
		wrapper := slices.Concat(group.wrapper, []string{"env"})
		for _, variable := range container.Env {
			if strings.HasPrefix(variable.Name, "GO") {
				wrapper = append(wrapper, variable.Name+"="+variable.Value)
			}
		}
		return wrapper
	}
	return func() {
		b.report.atMost(fmt.Sprintf("killed under the chart's limits, of %d started", started), float64(killed), 0, "processes")
	}
}

// chartContainers renders the chart with every service, and returns their containers by the service's name.
func (b *bench) chartContainers(t harness.T) map[string]corev1.Container {
	rendered, err := b.env.Helm(t, nil, "template", "plimsoll", harness.Chart(t),
		"--namespace="+harness.Namespace, "--kube-version=1.34", "--set=decryption.enabled=true")
	harness.Check(t, err)
	deployments, err := documentsOf("Deployment", harness.WriteFile(t, "chart.yaml", rendered))
	harness.Check(t, err)
	containers := map[string]corev1.Container{}
	for _, document := range deployments {
		var deployment appsv1.Deployment
		harness.Check(t, json.Unmarshal(document.JSON, &deployment))
		containers[strings.TrimPrefix(deployment.Name, "plimsoll-")] = deployment.Spec.Template.Spec.Containers[0]
	}
	return containers
}

func memoryLimitMiB(container corev1.Container) float64 {
	return float64(container.Resources.Limits.Memory().Value() >> 20)
}
