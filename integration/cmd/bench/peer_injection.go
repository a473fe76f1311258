package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// peerInjection has cainjector take over the large CRDs. So as not to write them all again, only one for each
// Secret loses its bundle, and must get back what cert-injector gave it.
func (b *bench) peerInjection(t harness.T, count int) {
	ours := make([][]byte, min(count, crdSources))
	for i := range ours {
		ours[i] = b.bundleOf(t, i)
		harness.Check(t, b.cluster.Client.Patch(context.Background(), crdRef(i), types.MergePatchType,
			[]byte(`{"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": null}}}}}`), nil))
		if len(ours[i]) == 0 || len(b.bundleOf(t, i)) > 0 {
			t.Fatalf("%s should have had a bundle, and have lost it", crdRef(i).Name)
		}
	}
	// Without cert-manager's CRDs it cannot start with their data source.
	process := harness.StartProcess(t, "env", "KUBECONFIG="+b.cluster.Kubeconfig, b.peerPath(t, cainjector),
		"--metrics-listen-address="+b.env.Addr(t), "--leader-elect=false", "--enable-certificates-data-source=false")
	for i, bundle := range ours {
		process.Await(t, "cainjector to inject Plimsoll's bundle", func() error {
			if theirs := b.bundleOf(t, i); !bytes.Equal(theirs, bundle) {
				time.Sleep(time.Second)
				return fmt.Errorf("%s holds %q, not %q", crdRef(i).Name, theirs, bundle)
			}
			return nil
		})
	}
	b.report.printf("  cainjector gave %d CRDs the same bundle\n", len(ours))
	b.caChange(t)
	b.reportPeerPeak(t, injectionName, cainjector, process)
}
