package command

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/imagesecrets"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/live"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/registries"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/scan"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

// maxNamed keeps a note to a line or two.
const maxNamed = 10

type scanCommand struct {
	policies         job
	cluster          live.Flags
	lookups          lookup.Flags
	registries       registries.Flags
	ownNamespace     string
	output           *choice
	namespaces, save []string
	list, detailed   bool
}

func newScan() *cobra.Command {
	s := &scanCommand{}
	cmd := &cobra.Command{
		Use:   "scan POLICY...",
		Short: "Audit a cluster's objects against policies, read-only",
		Long: `Judge the objects in a cluster by the policies in files and folders, as the background service
would. It only reads, with your kubeconfig, and needs nothing installed in the cluster.

Exit codes: 0 no rule failed, 1 a result is fail or error, 2 the scan could not run or is incomplete.`,
		Example: `  plimsoll scan policies/
  plimsoll scan policies/ -n shop --list
  plimsoll scan policies/ --save scan.html --save scan.sarif
  plimsoll scan policies/ --context staging -o json`,
		Args: needs("policy file or folder"),
		RunE: s.run,
	}
	flags := cmd.Flags()
	s.cluster.Register(flags)
	s.policies.addPolicyFlags(flags)
	flags.StringSliceVarP(&s.namespaces, "namespace", "n", nil, "scan only these `namespaces`; by default the whole cluster")
	s.output = addChoice(cmd, "output", "o", "format of standard output", "text", "json", "sarif", "html")
	flags.StringArrayVar(&s.save, "save", nil, "also write a `file` whose name ends in .json, .sarif or .html; repeatable")
	flags.BoolVar(&s.list, "list", false, "print each finding before the summary")
	flags.BoolVar(&s.detailed, "detailed-results", false, "list passes and skips too, which are otherwise only counted")
	s.registries.Register(flags)
	flags.Lookup("registry").Usage = "read and verify images in their registries, with your Docker logins"
	flags.StringVar(&s.ownNamespace, "plimsoll-namespace", "plimsoll", "the `namespace` of the Secrets that image policies name without one")
	s.lookups.Register(flags)
	// A scan reads live and subscribes to nothing, so these two have no effect.
	flags.Lookup("lookup-subscription-budget").Hidden, flags.Lookup("lookup-cache-budget").Hidden = true, true
	return cmd
}

func (s *scanCommand) run(cmd *cobra.Command, paths []string) error {
	notes := printer(cmd, cmd.ErrOrStderr())
	policies, err := s.readPolicies(cmd, paths, notes)
	if err := errors.Join(s.check(), err, notes.Flush()); err != nil {
		return err
	}
	cluster, err := s.cluster.Connect(cmd.Context())
	if err != nil {
		return err
	}
	env, err := lookup.Direct(cluster.Client, s.lookups)
	if err != nil {
		return err
	}
	images, stopImages, err := s.registries.Open(cmd.Context(), imagesecrets.Reader{Cluster: cluster.Client, Namespace: s.ownNamespace}, s.ownNamespace)
	if err != nil {
		return err
	}
	defer stopImages()
	if env.Images = images; images == nil {
		env.Images = registries.Refused{}
	}
	findings := scan.Run(cmd.Context(), scan.Config{
		Policies: policies, Cluster: cluster.Client, Server: cluster.Server, Discovery: cluster.Discovery, Env: env,
		Namespaces: slices.Compact(slices.Sorted(slices.Values(s.namespaces))), Detailed: s.detailed,
		Progress: &scan.Progress{Out: cmd.ErrOrStderr(), Redraw: terminal.WantsColour(cmd.ErrOrStderr())},
	})

	problems := []error{s.write(cmd, findings, s.output.value, cmd.OutOrStdout())}
	for _, path := range s.save {
		problems = append(problems, s.saveAs(cmd, findings, path))
	}
	if len(findings.Unlisted) > 0 {
		note(notes, "a wildcard also matches what you may not list: %s", report.FirstOf(findings.Unlisted, maxNamed))
	}
	if len(findings.Gaps) == 0 {
		s.noteUnmatched(notes, findings)
	}
	for _, gap := range findings.Gaps {
		problems = append(problems, fmt.Errorf("the scan is incomplete: %s", gap))
	}
	if err := errors.Join(append(problems, notes.Flush())...); err != nil || findings.Summary.Fail+findings.Summary.Error == 0 {
		return err
	}
	return errFailed
}

// noteUnmatched says where no rule matched, because a misspelt namespace would otherwise look compliant.
func (s *scanCommand) noteUnmatched(notes *terminal.Printer, findings *scan.Findings) {
	empty := slices.DeleteFunc(slices.Clone(s.namespaces), func(name string) bool {
		return slices.ContainsFunc(findings.Namespaces, func(n *scan.Namespace) bool { return n.Name == name })
	})
	if len(empty) > 0 {
		note(notes, "no rule matched any object in %s", report.FirstOf(empty, maxNamed))
	} else if len(findings.Namespaces) == 0 {
		note(notes, "no rule matched any object")
	}
}

// check validates the flags first, so that a long scan does not fail at its end.
func (s *scanCommand) check() error {
	for _, name := range s.namespaces {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("--namespace: %q is not a namespace name", name)
		}
	}
	for _, path := range s.save {
		if !slices.Contains([]string{"json", "sarif", "html"}, formatOf(path)) {
			return fmt.Errorf("--save %s: the name must end in .json, .sarif or .html", path)
		}
		if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
			return fmt.Errorf("--save %s: there is no folder %s", path, filepath.Dir(path))
		}
	}
	return nil
}

func formatOf(path string) string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
}

func (s *scanCommand) readPolicies(cmd *cobra.Command, paths []string, notes *terminal.Printer) ([]input.Policy, error) {
	policies, _, err := s.policies.readPolicies(&input.Reader{Stdin: cmd.InOrStdin()}, paths, notes)
	if err != nil {
		return nil, err
	}
	var backgroundOff, notValidating []string
	for _, p := range policies {
		switch {
		case p.Compiled == nil || objectscan.Uses(p.Compiled.Info()):
		case len(p.Compiled.Info().Rules) > 0 && len(objectscan.Targets(p.Compiled.Info())) == 0:
			notValidating = append(notValidating, p.Name)
		default:
			backgroundOff = append(backgroundOff, p.Name)
		}
	}
	if len(backgroundOff) > 0 {
		note(notes, "leaving out what has background turned off: %s", report.FirstOf(backgroundOff, maxNamed))
	}
	if len(notValidating) > 0 {
		note(notes, "leaving out the policies that do not validate the creation of objects: %s", report.FirstOf(notValidating, maxNamed))
	}
	if !slices.ContainsFunc(policies, scan.IsScannable) {
		return nil, fmt.Errorf("no policy in %s can be used in a scan", strings.Join(paths, ", "))
	}
	return withoutDuplicates(policies)
}

// withoutDuplicates drops a second copy of a policy, which would count every finding twice.
func withoutDuplicates(policies []input.Policy) (kept []input.Policy, err error) {
	seen := map[string]input.Policy{}
	for _, p := range policies {
		if scan.IsScannable(p) {
			name := p.Kind + " " + p.Compiled.Info().Key()
			if first, found := seen[name]; found {
				if !bytes.Equal(first.JSON, p.JSON) {
					return nil, fmt.Errorf("%s is at both %s:%d and %s:%d, and they differ; leave one out", name, first.File, first.Line, p.File, p.Line)
				}
				continue
			}
			seen[name] = p
		}
		kept = append(kept, p)
	}
	return kept, nil
}

func (s *scanCommand) write(cmd *cobra.Command, findings *scan.Findings, format string, to io.Writer) error {
	return writeOutput(cmd, to, func(w io.Writer, p *terminal.Printer) error {
		switch format {
		case "json":
			return findings.JSON(w)
		case "sarif":
			return findings.SARIF(w)
		case "html":
			return findings.HTML(w)
		}
		findings.Text(p, s.list || s.detailed)
		return nil
	})
}

func (s *scanCommand) saveAs(cmd *cobra.Command, findings *scan.Findings, path string) error {
	err := report.WriteFile(path, 0o666, func(file io.Writer) error { return s.write(cmd, findings, formatOf(path), file) })
	if err != nil {
		return fmt.Errorf("--save: %w", err)
	}
	return nil
}
