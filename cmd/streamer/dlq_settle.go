package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"streamer/internal/command/replay"
)

func (a *app) dlqRedrive() *cobra.Command {
	var options replay.Options
	cmd := &cobra.Command{
		Use:   "redrive TOPOLOGY",
		Short: "Run dead letters again, from the step that failed",
		Long: `Put each dead letter's row back at the step that failed, and wait until the results are delivered.
Branches that had taken the row do not get it again, and a row that fails again stays a dead letter.
The closed windows of late rows are computed again from the topics. For a join, and wherever else
that takes all records, it says so, and --rebuild does it.
It works beside the live feed or without it, and may be repeated or interrupted.`,
		Example: "  streamer dlq redrive sales.yaml\n  streamer dlq redrive sales.yaml --step LKP_product --code lookup_miss",
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "count the rows that fit today's steps, and change nothing")
	cmd.Flags().BoolVar(&options.AcceptLoss, "accept-loss", false, "go on although a table may lose rows, or get some a second time or out of their turn")
	cmd.Flags().BoolVar(&options.Rebuild, "rebuild", false, "if rows are late, take them in by rebuilding all tables")
	return onLetters(cmd, func(c letterCall) error {
		options.Engine.Log, options.Progress = a.log, a.replayProgress()
		done, err := replay.Redrive(c.Context(), c.t, c.services, c.filter, options)
		if err == nil && done.Overtaken > 0 && !a.json {
			a.say("Settled without a redrive, as their records have been loaded since: " + deadLetters(done.Overtaken))
		}
		switch out := c.OutOrStdout(); {
		case err != nil:
			return err
		case a.json:
			err = writeJSON(out, done)
		case done.Rows+done.Overtaken == 0 && len(done.Unfit) == 0:
			return a.sayNone(c)
		case options.DryRun:
			if _, err = fmt.Fprintln(out, counted(done.Rows, "row"), "would be redriven"); done.Recomputed > 0 {
				a.say("What closed without them would be computed again for " + counted(done.Recomputed, "late row"))
			}
		default:
			_, err = english.Fprintf(out, "%s redriven: %d passed, %d failed again\n",
				counted(done.Rows, "row"), done.Rows-done.FailedAgain, done.FailedAgain)
			if done.Recomputed > 0 {
				a.say("What had closed without them has been computed again for " + counted(done.Recomputed, "late row"))
			}
			if done.FailedAgain > 0 && len(done.StillLate) == 0 {
				a.say("They may have failed at a later step; to see where, run: streamer dlq list " + c.t.Path)
			}
		}
		for _, unfit := range done.Unfit {
			err = errors.Join(err,
				fmt.Errorf("%s of step %s cannot be redriven: %s", deadLetters(unfit.Count), printable(unfit.Step), printable(unfit.Reason)))
		}
		if len(done.Unfit) > 0 {
			err = fmt.Errorf("%w\nThey stay dead letters. Where a topic still has their records, a range or a rebuild reads those again", err)
		}
		for _, late := range done.StillLate {
			err = errors.Join(err,
				fmt.Errorf("%s of step %s cannot be taken in: %s", counted(late.Count, "late row"), printable(late.Step), late.Reason))
		}
		if len(done.Unfit)+len(done.StillLate) > 0 {
			return fmt.Errorf("%w\nTo do without them, see: streamer dlq drop --help", err)
		}
		return err
	})
}

func (a *app) dlqDrop() *cobra.Command {
	var options replay.Options
	cmd := &cobra.Command{
		Use:   "drop TOPOLOGY",
		Short: "Dismiss dead letters without running them",
		Long: `Settle dead letters whose rows you do not want. Without --accept-loss it only says which would go.
No table changes. A replay or rebuild of their records runs those again.`,
		Example: "  streamer dlq drop sales.yaml --code decode --accept-loss\n  streamer dlq drop sales.yaml --to 2026-01-01 --dry-run",
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would be dropped or refused, and change nothing")
	cmd.Flags().BoolVar(&options.AcceptLoss, "accept-loss", false, "go on although their rows stay out of the tables")
	return onLetters(cmd, func(c letterCall) error {
		options.Engine.Log = a.log
		count, err := replay.Drop(c.Context(), c.t, c.services, c.filter, options)
		switch out := c.OutOrStdout(); {
		case err != nil:
		case a.json:
			err = writeJSON(out, map[string]int64{"dropped": count})
		case count == 0:
			err = a.sayNone(c)
		case options.DryRun:
			_, err = fmt.Fprintln(out, deadLetters(count), "would be dropped")
		default:
			_, err = fmt.Fprintln(out, deadLetters(count), "dropped")
		}
		return err
	})
}
