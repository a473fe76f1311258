package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	allowed        = "allowed"
	maxDifferences = 5
)

// verdicts says what one side decided for each Pod, without the wording of its messages.
type verdicts map[string]string

// confirm requires that a peer has judged some Pods, and each as v has it.
func (v verdicts) confirm(theirs verdicts) error {
	if len(theirs) == 0 {
		return errors.New("the peer gave no verdicts")
	}
	var differences []string
	for _, pod := range slices.Sorted(maps.Keys(theirs)) {
		if our, judged := v[pod]; !judged || our != theirs[pod] {
			differences = append(differences, fmt.Sprintf("%s\n  Plimsoll: %s\n  the peer: %s", pod, our, theirs[pod]))
		}
	}
	if len(differences) > 0 {
		return fmt.Errorf("the verdicts differ for %d of %d Pods, so times cannot be compared:\n%s",
			len(differences), len(theirs), strings.Join(differences[:min(len(differences), maxDifferences)], "\n"))
	}
	return nil
}

// reviewVaried has a server judge the varied Pods.
func (b *bench) reviewVaried(s server, client *http.Client, policies []string) (verdicts, error) {
	found := verdicts{}
	for name, pod := range variedPods(b.namespaceOf(0)) {
		reply, err := s.post(context.Background(), client, b.podCreation(len(found), b.namespaceOf(0), pod))
		if err != nil {
			return nil, err
		}
		got, err := decodeAnswer(reply)
		if err != nil {
			return nil, err
		}
		found[name] = got.verdict(policies)
	}
	return found, nil
}

// verdict tells which of the policies a denial names.
func (a answer) verdict(policies []string) string {
	if a.Allowed {
		return allowed
	}
	return "denied by " + strings.Join(named(a.Status.Message, policies), ", ")
}

// named goes by whole words, since one policy's name can be the start of another's.
func named(text string, policies []string) []string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.DeleteFunc(slices.Sorted(slices.Values(policies)), func(policy string) bool { return !slices.Contains(words, policy) })
}

func namesOf(t harness.T, policies []string) (names []string) {
	for _, policy := range policies {
		var object metav1.PartialObjectMetadata
		harness.Check(t, json.Unmarshal([]byte(policy), &object))
		names = append(names, object.Name)
	}
	return names
}

// reported reads the results of every PolicyReport.
func (b *bench) reported(t harness.T) verdicts {
	found := verdicts{}
	harness.Check(t, b.cluster.Client.List(context.Background(), policyReports(), metav1.ListOptions{}, found.addReport))
	return found
}

func (v verdicts) addReport(item []byte) error {
	var report struct {
		Scope   struct{ Namespace, Name string }
		Results []struct{ Policy, Rule, Result string }
	}
	if err := json.Unmarshal(item, &report); err != nil {
		return err
	}
	var results []string
	for _, r := range report.Results {
		results = append(results, r.Policy+"/"+r.Rule+"="+r.Result)
	}
	slices.Sort(results)
	v[report.Scope.Namespace+"/"+report.Scope.Name] = strings.Join(results, " ")
	return nil
}
