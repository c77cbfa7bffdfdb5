package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"streamer/internal/command/tester"
)

// shownDifferences is how many of a failed case's differences are printed as text.
const shownDifferences = 20

func (a *app) test() *cobra.Command {
	var only string
	cmd := &cobra.Command{
		Use:   "test TOPOLOGY...",
		Short: "Run a topology's test cases, with no services",
		Long: `Run the cases in NAME.test.yaml beside each topology NAME.yaml. A case gives rows to sources and lookups,
and expects rows of any step, ROUTER.route or STEP.errors. Only the ports that it names are compared.

  cases:
    - name: a cancelled order leaves the table
      given:
        LKP_product: [{product_id: 7, category: Tea}]
        SQ_orders:
          - {order_id: 1, product_id: 7, status: NEW}
          - {order_id: 2, product_id: 7, status: NEW}
          - {order_id: 1, product_id: 7, status: CANCELLED}
      expect:
        fact_orders: [{order_id: 2, category: Tea}]`,
		Example:           "  streamer test sales.yaml\n  streamer test */*.test.yaml --case cancelled",
		Args:              func(cmd *cobra.Command, args []string) error { return takes(aTopology)(cmd, args[:min(len(args), 1)]) },
		ValidArgsFunction: yamlFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			var ran, failed int
			var mistakes, outputErr error
			for _, path := range tester.Topologies(args) {
				mistakes = errors.Join(mistakes, tester.Run(cmd.Context(), path, only, func(result tester.Result) {
					if ran++; !result.Passed {
						failed++
					}
					outputErr = a.writeResult(cmd.OutOrStdout(), result)
				}))
			}
			switch {
			case cmd.Context().Err() != nil:
				return errors.New("interrupted")
			case mistakes != nil:
				return mistakes
			case ran == 0:
				return wrongCall{fmt.Errorf("no case has %q in its name", only)}
			case failed > 0:
				return fmt.Errorf("%d of %d cases failed", failed, ran)
			}
			a.say(fmt.Sprintf("%d of %d cases passed", ran, ran))
			return outputErr
		},
	}
	cmd.Flags().StringVar(&only, "case", "", "run only the cases with this `text` in their name")
	return cmd
}

func (a *app) writeResult(w io.Writer, result tester.Result) error {
	if a.json {
		return writeJSON(w, result)
	}
	verdict := "FAIL"
	if result.Passed {
		verdict = "ok  "
	}
	_, err := fmt.Fprintf(w, "%s %s:%d: %s\n", verdict, result.File, result.Line, printable(result.Case))
	if result.Variation != "" {
		fmt.Fprintf(w, "     It passes as one batch, but not %s. If that is meant, add vary: false.\n", result.Variation)
	}
	for _, difference := range result.Differences[:min(len(result.Differences), shownDifferences)] {
		for _, line := range difference.Lines() {
			fmt.Fprintln(w, "    ", printable(line))
		}
	}
	if more := len(result.Differences) - shownDifferences; more > 0 {
		fmt.Fprintf(w, "     and %d more; --json shows all\n", more)
	}
	return err
}
