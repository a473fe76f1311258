package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"gonum.org/v1/plot/plotter"
)

// draw writes the charts for which there are results.
func (r *results) draw(dir string) error {
	if r.Failure != "" {
		return fmt.Errorf("no charts are drawn from a run that failed: %s", r.Failure)
	}
	return errors.Join(
		writeChart(filepath.Join(dir, "memory.svg"), r.memoryPanels()),
		writeChart(filepath.Join(dir, "latency.svg"), r.Sizes[len(r.Sizes)-1].latencyPanels()),
	)
}

// memoryPanels show each side's sum against the size of the cluster, and then what it is made of.
func (r *results) memoryPanels() []panel {
	over := func(name string, color int, programs ...string) curve {
		c := curve{name: name, color: color}
		for _, size := range r.Sizes {
			if mib := size.sum(programs...); mib > 0 {
				c.points = append(c.points, plotter.XY{X: float64(size.Pods), Y: mib})
			}
		}
		return c
	}
	each := func(programs []string) (curves []curve) {
		for i, program := range programs {
			curves = append(curves, over(program, i, program))
		}
		return curves
	}
	const x, y = "Pods in the cluster", "Peak MiB"
	return withData([]panel{
		{title: "Sum", x: x, y: y, curves: []curve{over("Kyverno and cainjector", peerColor, peerPrograms()...), over("Plimsoll", ourColor, services()...)}},
		{title: "Plimsoll's services", x: x, y: y, curves: each(services())},
		{title: "The peers", x: x, y: y, curves: each(peerPrograms())},
	})
}

// latencyPanels show the reviews of allowed Pods by each set of policies.
func (f *figures) latencyPanels() (panels []panel) {
	for _, set := range []string{patternSetName, celSetName} {
		p := panel{title: "Reviews by the " + set, x: "Clients", y: "Milliseconds", logY: true}
		for _, side := range []struct {
			name, server string
			color        int
		}{{"Kyverno", kyverno, peerColor}, {"Plimsoll", plimsoll, ourColor}, {"Decoding floor", floorName(decodeFloor), floorColor}} {
			p99, p50 := curve{name: side.name + ", p99", color: side.color}, curve{name: side.name + ", p50", color: side.color, dashed: true}
			for _, r := range f.Rows {
				if r.Workload == set && r.Server == side.server && !r.Denied {
					at := func(d time.Duration) plotter.XY { return plotter.XY{X: float64(r.Clients), Y: milliseconds(d)} }
					p99.points, p50.points = append(p99.points, at(r.P99)), append(p50.points, at(r.P50))
				}
			}
			p.curves = append(p.curves, p99, p50)
		}
		panels = append(panels, p)
	}
	return withData(panels)
}

// withData drops the curves that have no points, and the panels that are left with none.
func withData(panels []panel) []panel {
	for i := range panels {
		panels[i].curves = slices.DeleteFunc(panels[i].curves, func(c curve) bool { return len(c.points) == 0 })
	}
	return slices.DeleteFunc(panels, func(p panel) bool { return len(p.curves) == 0 })
}
