package scan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/version"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
)

type sarifRun struct {
	Tool struct {
		Driver struct {
			Name    string      `json:"name"`
			Version string      `json:"version"`
			Rules   []sarifRule `json:"rules"`
		} `json:"driver"`
	} `json:"tool"`
	Invocations [1]struct {
		Successful    bool          `json:"executionSuccessful"`
		Notifications []sarifNotice `json:"toolExecutionNotifications,omitempty"`
	} `json:"invocations"`
	Results []sarifResult `json:"results"`
}

type sarifText struct {
	Text string `json:"text"`
}

type sarifNotice struct {
	Level   string    `json:"level"`
	Message sarifText `json:"message"`
}

type sarifRule struct {
	ID         string            `json:"id"`
	Short      sarifText         `json:"shortDescription"`
	Full       sarifText         `json:"fullDescription,omitzero"`
	Properties map[string]string `json:"properties,omitempty"`
}

type sarifResult struct {
	RuleID    string `json:"ruleId"`
	RuleIndex int    `json:"ruleIndex"`
	sarifNotice
	Locations    [1]sarifLocation  `json:"locations"`
	Fingerprints map[string]string `json:"partialFingerprints"`
	Properties   sarifProperties   `json:"properties"`
}

type sarifProperties struct {
	Workload        string `json:"workload"`
	NotIntercepted  string `json:"notIntercepted,omitempty"`
	FixedByMutation bool   `json:"fixedByMutation,omitempty"`
}

// sarifLocation has the policy's file, since viewers need one and an object in a cluster has none.
type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
	Logical [1]struct {
		Name     string `json:"name"`
		FullName string `json:"fullyQualifiedName"`
		Kind     string `json:"kind"`
	} `json:"logicalLocations"`
}

// SARIF writes the failures as SARIF 2.1.0, with one rule for each policy.
func (f *Findings) SARIF(w io.Writer) error {
	run, index := sarifRun{Results: []sarifResult{}}, map[*Policy]int{}
	driver := &run.Tool.Driver
	driver.Name, driver.Version = "plimsoll", version.String()
	for i, p := range f.Policies {
		index[p], driver.Rules = i, append(driver.Rules, sarifRuleOf(p))
	}
	invocation := &run.Invocations[0]
	invocation.Successful = len(f.Gaps) == 0
	for _, gap := range f.Gaps {
		invocation.Notifications = append(invocation.Notifications, sarifNotice{"error", plainText(gap)})
	}
	list, err := report.JSONListIn(w, struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}}, 3, "results")
	if err != nil {
		return err
	}
	for _, r := range f.Results {
		if i := index[r.source]; objectscan.IsFailure(r.Result) {
			if err := list.Add(sarifResultOf(&r, driver.Rules[i].ID, i)); err != nil {
				return err
			}
		}
	}
	return list.End()
}

func sarifRuleOf(p *Policy) sarifRule {
	rule := sarifRule{
		ID: p.Kind + "/" + p.Name, Short: plainText(cmp.Or(p.Title, p.Name)),
		Full: plainText(strings.TrimSpace(p.info.Annotations["policies.kyverno.io/description"])),
	}
	// GitHub ranks alerts by this score.
	if score := map[string]string{"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}[p.Severity]; score != "" {
		rule.Properties = map[string]string{"security-severity": score}
	}
	return rule
}

func sarifResultOf(r *Result, ruleID string, ruleIndex int) sarifResult {
	level := "warning"
	if r.Result == policy.Fail {
		level = "error"
	}
	// The group is part of the fingerprint, because two groups can have a kind of the same name.
	group := schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).Group
	identity := sha256.Sum256(fmt.Appendf(nil, "%q", []string{ruleID, r.Rule, group, r.describe()}))
	about := r.describe()
	if r.Rule != "" {
		about += ", rule " + r.Rule
	}
	result := sarifResult{
		RuleID: ruleID, RuleIndex: ruleIndex, sarifNotice: sarifNotice{level, plainText(about + ": " + cmp.Or(r.Message, string(r.Result)))},
		Fingerprints: map[string]string{"object/v1": fmt.Sprintf("%x", identity[:16])},
		Properties:   sarifProperties{r.Workload.String(), r.NotIntercepted, r.FixedByMutation},
	}
	file := url.URL{Path: filepath.ToSlash(r.source.File)}
	if filepath.IsAbs(r.source.File) {
		file.Scheme = "file"
	}
	at := &result.Locations[0]
	at.Physical.Artifact.URI, at.Physical.Region.StartLine = file.String(), max(r.source.Line, 1)
	at.Logical[0].Name, at.Logical[0].FullName, at.Logical[0].Kind = r.Name, r.describe(), "resource"
	return result
}

// plainText keeps text from being read as SARIF's placeholders or links.
func plainText(text string) sarifText {
	return sarifText{strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(text, "{", "{{"), "}", "}}"), "](", "] (")}
}
