package app

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestScanFlags(t *testing.T) {
	for args, want := range map[string]string{
		"":                       "[pass fail warn error skip]",
		"--report-failures-only": "[fail warn error]",
		"--report-failures-only --allowedResults=pass,fail": "[fail]",
		"--report-failures-only --allowedResults=pass":      "--allowedResults leaves nothing to report; to turn scans off, use --backgroundScan=false",
		"--allowedResults=failed":                           `--allowedResults: "failed" is none of pass, fail, warn, error and skip`,
		"--backgroundScanInterval=0":                        "--backgroundScanInterval must be at least 1s",
		"--backgroundScanWorkers=0":                         "--backgroundScanWorkers must be from 1 to 64",
		"--enableReporting=validate,imageVerify":            "[pass fail warn error skip]",
		"--enableReporting=mutation":                        `--enableReporting: "mutation" is none of validate, mutate, mutateExisting, generate, imageVerify`,
		"--report-rate=NaN":                                 "--report-rate must be a number, and at least 1",
	} {
		o, flags := &scanOptions{}, pflag.NewFlagSet("test", pflag.ContinueOnError)
		o.register(flags)
		if err := flags.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(o.kept())
		if err := o.check(); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}
