package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/live"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/preview"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

type previewCommand struct {
	resources  []string
	namespace  string
	connection live.Flags
	scope      cleanupplan.Flags
	output     *choice
}

func newCleanup() *cobra.Command {
	p := &previewCommand{}
	cmd := &cobra.Command{
		Use:   "preview [POLICY...] [-r RESOURCE...]",
		Short: "Show what would be deleted, and when",
		Long: `Show what cleanup and deleting policies would delete in their next run. Nothing is changed.

Without POLICY it shows the objects with a TTL label and, in a cluster, the stored policies.
Flags that the cleanup service has too should be given the same values.`,
		Example: "  plimsoll cleanup preview old-jobs.yaml\n  kubectl get pods -A -o yaml | plimsoll cleanup preview old-pods.yaml -r -",
		RunE:    p.run,
	}
	flags := cmd.Flags()
	flags.StringSliceVarP(&p.resources, "resource", "r", nil, "file or folder of all the objects that exist, in place of a cluster; - is standard input")
	p.connection.Register(flags)
	flags.StringVar(&p.namespace, "plimsoll-namespace", "plimsoll", "the `namespace` that the cleanup service runs in")
	p.scope.Register(flags)
	cmd.MarkFlagsMutuallyExclusive("resource", "kubeconfig")
	cmd.MarkFlagsMutuallyExclusive("resource", "context")
	p.output = addChoice(cmd, "output", "o", "format", "text", "json")

	group := &cobra.Command{Use: "cleanup", Short: "Preview scheduled and TTL deletion", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	group.AddCommand(cmd)
	return group
}

func (p *previewCommand) run(cmd *cobra.Command, paths []string) error {
	ctx, reader, notes := cmd.Context(), &input.Reader{Stdin: cmd.InOrStdin()}, printer(cmd, cmd.ErrOrStderr())
	given, err := readCleanupPolicies(reader, paths)
	if err := errors.Join(err, p.scope.Check()); err != nil {
		return err
	}
	var target *preview.Cluster
	var stored []input.Policy
	if len(p.resources) > 0 {
		target, err = p.files(ctx, reader)
	} else {
		target, stored, err = p.cluster(ctx, len(paths) == 0, notes)
	}
	if err := errors.Join(err, notes.Flush()); err != nil {
		return err
	}
	target.Protection = p.scope.Protection(p.namespace)
	// Of two entries with one name the engine takes the last, so a file overrides the cluster.
	policies := slices.Concat(target.Attach(stored, p.scope.ExceptionNamespaces.Has), target.Attach(given, func(string) bool { return true }))
	now, hasFailed := time.Now(), false
	err = writeOutput(cmd, cmd.OutOrStdout(), func(w io.Writer, text *terminal.Printer) error {
		list := report.NewJSONList(w)
		write := func(r preview.Result) error {
			hasFailed = hasFailed || r.Incomplete || r.Count(preview.Error) > 0
			if p.output.value == "json" {
				return r.AddTo(list)
			}
			r.Print(text)
			return text.Flush()
		}
		for _, policy := range policies {
			if err := write(target.Policy(ctx, policy, now)); err != nil {
				return err
			}
		}
		if len(paths) == 0 {
			if err := write(target.TTL(ctx, now)); err != nil {
				return err
			}
		}
		if p.output.value == "json" {
			return list.End()
		}
		return nil
	})
	if err == nil && hasFailed {
		return errFailed
	}
	return err
}

func readCleanupPolicies(reader *input.Reader, paths []string) ([]input.Policy, error) {
	policies, _, err := reader.Policies(paths...)
	policies = slices.DeleteFunc(policies, func(p input.Policy) bool {
		return p.Role != engine.RoleCleanup && p.Role != engine.RoleGlobal && !p.IsException()
	})
	for _, p := range policies {
		err = errors.Join(err, p.Err())
	}
	if err == nil && len(paths) > 0 && !slices.ContainsFunc(policies, func(p input.Policy) bool { return p.Role == engine.RoleCleanup }) {
		err = fmt.Errorf("no cleanup or deleting policy found in %s", strings.Join(paths, ", "))
	}
	return policies, err
}

func (p *previewCommand) files(ctx context.Context, reader *input.Reader) (*preview.Cluster, error) {
	objects, err := reader.ClusterObjects(p.resources...)
	if err == nil && len(objects) == 0 {
		err = fmt.Errorf("no resource found in %s", strings.Join(p.resources, ", "))
	}
	if err != nil {
		return nil, err
	}
	target := preview.FromFiles(objects)
	target.Settings, err = p.scope.ReadSettings(ctx, target.Objects, p.namespace)
	return target, err
}

// cluster also returns the cluster's exceptions and GlobalContextEntries, and its cleanup policies if all is set.
func (p *previewCommand) cluster(ctx context.Context, all bool, notes *terminal.Printer) (*preview.Cluster, []input.Policy, error) {
	cluster, err := p.connection.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	target, err := preview.FromCluster(cluster)
	if err != nil {
		return nil, nil, err
	}
	if unanswered := cluster.Discovery.Failed; len(unanswered) > 0 {
		note(notes, "these APIs do not answer, and are left out: %s", strings.Join(unanswered, ", "))
	}
	if target.Settings, err = p.scope.ReadSettings(ctx, cluster.Client, p.namespace); err != nil {
		note(notes, "the service may spare more than is shown: %v", err)
	}
	stored, err := target.Stored(ctx, engine.RoleGlobal)
	if err != nil {
		note(notes, "no GlobalContextEntry can be read: %v", err)
	}
	for role, wanted := range map[engine.Role]bool{engine.RoleException: true, engine.RoleCleanup: all} {
		if !wanted {
			continue
		}
		found, err := target.Stored(ctx, role)
		if err != nil && role == engine.RoleException && len(p.scope.ExceptionNamespaces) == 0 {
			note(notes, "the service may spare more than is shown: %v", err)
		} else if err != nil {
			return nil, nil, err
		}
		stored = append(stored, found...)
	}
	return target, stored, nil
}
