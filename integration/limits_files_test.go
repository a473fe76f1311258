package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// applying has the CLI judge the Pods of a file, which must all pass.
func applying(file func(n int) string) func(*testing.T, int) error {
	return func(t *testing.T, n int) error {
		text := file(n)
		out, err := capped(t).cli(t, "apply", harness.WriteFile(t, "policy.yaml", admissionNoHostPID("pid", "Enforce")), "-r", harness.WriteFile(t, "pods.yaml", text))
		if err == nil && !strings.Contains(out, fmt.Sprintf("pass: %d, fail: 0", strings.Count(text, `"Pod"`))) {
			return errors.New(out)
		}
		return err
	}
}

func linting(policy func(n int) string) func(*testing.T, int) error {
	return func(t *testing.T, n int) error {
		_, err := capped(t).cli(t, "lint", harness.WriteFile(t, "policy.yaml", policy(n)))
		return err
	}
}

func limitsOfFiles() []limit {
	pod := limitObject("Pod", "{}")
	return []limit{
		{
			name: "file", value: 128 << 20, refusal: "larger than the limit of 128 MiB",
			try: applying(func(n int) string {
				// Laid out as kubectl does.
				item := filled(12<<10, limitObject("Pod", limitList), "\n                    {\n                        \"name\": \"VARIABLE\",\n                        \"value\": \"some-value\"\n                    },")
				return filled(n, `{"apiVersion":"v1","kind":"List","items":[…`+pod+"]}", item+",\n")
			}),
		},
		{
			// An eighth of the largest, which would take too long. Read whole, even that would pass the cap.
			name: "List in YAML", value: 128 << 20, refusal: "larger than the limit of 128 MiB",
			try: applying(func(n int) string {
				if n <= 128<<20 {
					n /= 8
				}
				item := "- apiVersion: v1\n  kind: \"Pod\"\n  metadata:\n    name: x\n  spec:\n    env:\n" + strings.Repeat("    - name: VARIABLE\n      value: some-value\n", 100)
				return filled(n, "apiVersion: v1\nitems:\n…\nkind: List\n", item)
			}),
		},
		{
			name: "nesting of a file", value: 10_000, slack: 1, refusal: "depth",
			try: applying(func(n int) string { return limitObject("Pod", `{"deep":`+nested(n-2, "[", "", "]")+"}") }),
		},
		{
			name: "nested Lists", value: 8, refusal: "more than 8 Lists are nested",
			try: applying(func(n int) string { return nested(n, `{"apiVersion":"v1","kind":"List","items":[`, pod, "]}") }),
		},
		{
			name: "aliases", value: 16 << 20, slack: 5, refusal: "aliases expand the file past the limit",
			try: applying(func(n int) string {
				const text = 16 << 10
				return fmt.Sprintf("apiVersion: v1\nkind: \"Pod\"\nmetadata: {name: x}\nspec:\n  copies: [&a %s%s]\n", strings.Repeat("x", text), strings.Repeat(", *a", n/text))
			}),
		},
		{
			name: "schedule", value: 1024, refusal: "longer than 1024 bytes",
			try: linting(func(n int) string {
				return strings.Replace(cleanupPolicy("DeletingPolicy", "p", "", cleanupUnless), cleanupLater, filled(n, "0… * * * *", ",1"), 1)
			}),
		},
		{
			name: "resources to delete", value: 1000, refusal: "more than 1000 combinations",
			try: linting(func(n int) string {
				return cleanupPolicy("DeletingPolicy", "p", "", strings.Replace(cleanupUnless, "configmaps", numbered(n, "r%d", ","), 1))
			}),
		},
		{
			name: "output of encrypt", value: 1536 << 10, slack: 2, refusal: "a cluster stores at most 1536",
			try: func(t *testing.T, n int) error {
				identity, err := age.GenerateX25519Identity()
				harness.Check(t, err)
				secret := harness.WriteFile(t, "secret.yaml", decryptionYAML("a", strings.Repeat("x", n*3/8))+decryptionYAML("b", strings.Repeat("x", n*3/8)))
				_, err = capped(t).cli(t, "encrypt", secret, "-n", "shop", "--public-key", identity.Recipient().String())
				return err
			},
		},
	}
}
