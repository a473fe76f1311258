package integration

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// limit is one stated limit. Its value is read from the manual, so the two cannot differ.
type limit struct {
	name string
	// stated is "page.md: a quote", with the figure in «». Further figures in «» are claimed but not tried.
	stated string
	// try starts processes, gives them input of size n, and returns their refusal, or nil if they did the job right.
	try     func(t *testing.T, n int) error
	refusal string
	// slack is how many percent below and above to try, where the input's size cannot be made exact.
	slack int
	// unit stands in for try where the limit is a time or a rate, or is out of a real process's reach. It is "folder TestName".
	unit string
}

func limitsOnAFolder() []limit {
	return slices.Concat(limitsOfPolicies(), limitsOfCEL(), limitsOfRego(), limitsOfAdmission(), limitsOfTheAPI(), limitsOfCalls(), limitsOfSubscribing(), limitsOfFiles())
}

func limitsInACluster() []limit {
	return slices.Concat(limitsOfCaches(), limitsOfDecryption(), limitsOfControllers())
}

func TestE2ELimitsOnAFolder(t *testing.T) {
	for _, l := range limitsOnAFolder() {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			l.run(t)
		})
	}
}

func TestE2ELimitsInACluster(t *testing.T) {
	for _, l := range limitsInACluster() {
		t.Run(l.name, l.run)
	}
}

func (l limit) run(t *testing.T) {
	const longestRefusal = 4 << 10
	value := l.value(t)
	margin := value * l.slack / 100
	t.Run("below", func(t *testing.T) {
		if err := l.try(t, value-margin); err != nil {
			t.Errorf("%d: %.2000v", value-margin, err)
		}
	})
	t.Run("above", func(t *testing.T) {
		n := value + max(margin, 1)
		if err := l.try(t, n); err == nil || !strings.Contains(strings.Join(strings.Fields(err.Error()), " "), l.refusal) || len(err.Error()) > longestRefusal {
			t.Errorf("%d: want a short refusal with %q, got %.2000v", n, l.refusal, err)
		}
	})
}

var (
	limitMarked = regexp.MustCompile(`«([^»]*)»`)
	limitFigure = regexp.MustCompile(`\b(\d[\d,]*\d|\d) ?(KiB|MiB|Mi|million)?`)
)

func (l limit) value(t *testing.T) int {
	t.Helper()
	figure := limitFigure.FindStringSubmatch(limitMarked.FindString(l.stated))
	if figure == nil {
		t.Fatalf("%q marks no figure", l.stated)
	}
	n, err := strconv.Atoi(strings.ReplaceAll(figure[1], ",", ""))
	harness.Check(t, err)
	return n * map[string]int{"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "Mi": 1 << 20, "million": 1e6}[figure[2]]
}

// TestEveryStatedLimitIsClaimed holds the manual to the cases, and the cases to the manual.
func TestEveryStatedLimitIsClaimed(t *testing.T) {
	read := func(page string) string {
		text, err := os.ReadFile(harness.Path(t, "docs", page))
		harness.Check(t, err)
		return string(text)
	}
	// What is claimed is struck out of these pages.
	unclaimed := map[string]string{"limits.md": read("limits.md")}
	for _, link := range regexp.MustCompile(`(?m)^\| \[.*?\]\((\w+\.md)`).FindAllStringSubmatch(read("limits.md"), -1) {
		unclaimed[link[1]] = read(link[1])
	}
	claimed := map[string]bool{}
	for _, l := range slices.Concat(limitsOnAFolder(), limitsInACluster(), limitsInUnitTests()) {
		page, quote, _ := strings.Cut(l.stated, ": ")
		// A line may break at any space.
		plain := strings.NewReplacer("«", "", "»", "").Replace(quote)
		place := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(plain), " ", `\s`)).FindStringIndex(read(page))
		if place == nil || unclaimed[page] == "" {
			t.Errorf("docs/%s does not say %q, or docs/limits.md does not lead there", page, plain)
			continue
		}
		text := []byte(unclaimed[page])
		for i, span := range limitMarked.FindAllStringSubmatchIndex(quote, -1) {
			start := place[0] + span[0] - i*len("«»")
			copy(text[start:], strings.Repeat("_", span[3]-span[2]))
		}
		unclaimed[page], claimed[page] = string(text), true
		if l.try == nil {
			limitRequireUnitTest(t, l.unit)
		}
	}
	for page, text := range unclaimed {
		if !claimed[page] {
			t.Errorf("no case claims a limit of docs/%s", page)
		}
		for _, row := range limitRows(text) {
			if limitFigure.MatchString(row) {
				t.Errorf("docs/%s: no case claims the figure in %q", page, row)
			}
		}
	}
}

// limitRows returns the first two cells of each row of the tables that are headed "Limit".
func limitRows(page string) (rows []string) {
	for _, table := range regexp.MustCompile(`(?m)^\|(?: What \|)? Limit\b.*\n((?:\|.*\n)+)`).FindAllStringSubmatch(page, -1) {
		for row := range strings.Lines(table[1]) {
			rows = append(rows, strings.Join(strings.Split(row, "|")[1:3], "|"))
		}
	}
	return rows
}

func limitRequireUnitTest(t *testing.T, unit string) {
	t.Helper()
	folder, name, _ := strings.Cut(unit, " ")
	files, err := os.ReadDir(harness.Path(t, folder))
	harness.Check(t, err)
	if !slices.ContainsFunc(files, func(file os.DirEntry) bool {
		text, _ := os.ReadFile(harness.Path(t, folder, file.Name())) // A folder holds no test.
		return strings.Contains(string(text), "\nfunc "+name+"(")
	}) {
		t.Errorf("there is no test %s", unit)
	}
}

// numbered joins n copies of a format, each with its number.
func numbered(n int, format, separator string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, separator)
}

// filled makes a text n bytes long, with copies of unit and then spaces in place of its "…".
func filled(n int, text, unit string) string {
	room := n - len(text) + len("…")
	return strings.Replace(text, "…", strings.Repeat(unit, room/len(unit))+strings.Repeat(" ", room%len(unit)), 1)
}

func nested(n int, before, core, after string) string {
	return strings.Repeat(before, n) + core + strings.Repeat(after, n)
}
