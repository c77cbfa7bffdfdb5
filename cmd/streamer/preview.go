package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"streamer/internal/batch"
	"streamer/internal/engine"
	"streamer/internal/engine/preview"
	"streamer/topology"
)

// shownFailures is how many of a preview's dead letters are printed.
const shownFailures = 5

func (a *app) preview() *cobra.Command {
	var flags topologyFlags
	var inputs []string
	var step string
	cmd := &cobra.Command{
		Use:   "preview TOPOLOGY",
		Short: "Run a topology on files, with no services",
		Long: `Run a topology in memory, and print the final rows of one step as JSON Lines. Nothing is written.
Files stand in for topics and lookup tables.`,
		Example: "  streamer preview sales.yaml --input SQ_orders=orders.jsonl --input LKP_product=products.csv\n" +
			"  streamer preview sales.yaml --input SQ_orders=orders.jsonl --step EXP_total.errors",
		Args: takes(aTopology),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := pairs("--input", "STEP=FILE", inputs)
			if err != nil {
				return err
			}
			t, err := flags.load(args[0])
			if err != nil {
				return err
			}
			plan, err := t.Plan(cmd.Context(), topology.Catalog{Inputs: files})
			if err != nil {
				return wrongCall{err}
			}
			if step == "" {
				step = plan.Steps[len(plan.Steps)-1].Name
			}
			printed := 0
			results, err := preview.Run(cmd.Context(), plan, preview.Options{
				Show: []string{step}, MostDeadLetters: shownFailures + 1,
				Print: func(rows *batch.Batch) error {
					printed += rows.Len()
					return writeRows(cmd.OutOrStdout(), rows)
				},
			})
			if err != nil {
				return err
			}
			for _, warning := range results.Warnings {
				a.log.Warn(warning)
			}
			a.reportFailures(cmd.ErrOrStderr(), results.DeadLetters, results.Failed)
			if printed == 0 && (engine.Report{Plan: plan, Counts: results.Counts}).AllFailed() {
				return errors.New("every row failed")
			}
			return nil
		},
	}
	flags.add(cmd)
	cmd.Flags().StringArrayVar(&inputs, "input", nil, "feed a source or a lookup from a file, as `STEP=FILE`; may be repeated")
	cmd.Flags().StringVar(&step, "step", "", "the step, ROUTER.route or STEP.errors to print (default: the last step)")
	return cmd
}

func (a *app) reportFailures(w io.Writer, failures []preview.RowFailure, count int) {
	for _, f := range failures[:min(len(failures), shownFailures)] {
		if a.json {
			a.log.Warn("dead letter", "step", f.Step, "line", f.Offset, "code", f.Code, "error", f.Message)
		} else {
			fmt.Fprintf(w, "dead letter at %s, from line %d: %s\n", f.Step, f.Offset, printable(f.Message))
		}
	}
	if len(failures) > shownFailures && !a.json {
		_, _ = english.Fprintf(w, "%d dead letters in all; to see a step's, add --step %s.errors\n", count, failures[shownFailures].Step)
	}
}
