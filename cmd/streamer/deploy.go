package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"streamer/internal/command/replay"
	"streamer/internal/connect"
	"streamer/topology"
)

func (a *app) deploy() *cobra.Command {
	var flags topologyFlags
	var options replay.Options
	cmd := &cobra.Command{
		Use:   "deploy TOPOLOGY",
		Short: "Take a feed to the number of shards in its file",
		Long: `Split or merge the state of a feed's shards, so that it has as many as the file's shards says.
No record is read again, and no table is touched. It prints its plan first, and works whether the feed
is running or stopped. If it is killed, run it again.`,
		Example: "  streamer deploy sales.yaml --dry-run\n  streamer deploy sales.yaml",
		Args:    takes(aTopology),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.connected(args[0], func(t *topology.Topology, services *connect.Services) error {
				out := cmd.OutOrStdout()
				options.Engine.Log = a.log
				plan, err := replay.Deploy(cmd.Context(), t, services, options, func(plan replay.DeployPlan) {
					a.writeDeployPlan(out, t.Name, plan, options.DryRun)
				})
				if err != nil || options.DryRun || !plan.Changes() {
					return err
				}
				return a.writeOutcome(out, t.Name, "deployed")
			})
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "print the plan, and change nothing")
	return cmd
}

func (a *app) writeDeployPlan(w io.Writer, name string, plan replay.DeployPlan, dryRun bool) {
	switch {
	case a.json:
		_ = writeJSON(w, plan)
		return
	case plan.From == 0:
		fmt.Fprintf(w, "Nothing to do: %s has never run, and its first run takes the file as it is.\n", name)
		return
	case !plan.Changes():
		fmt.Fprintf(w, "Nothing to do: %s has the shards that its file asks for, and a run takes the file as it is.\n", name)
		return
	}
	fmt.Fprintf(w, "Shards: from %d to %d\n", plan.From, plan.To)
	if len(plan.Steps) > 0 {
		fmt.Fprintln(w, "State to move:")
	}
	for _, step := range plan.Steps {
		_, _ = english.Fprintf(w, "  %s: %.1f MB\n", step.Step, float64(step.StateBytes)/(1<<20))
	}
	fmt.Fprintf(w, "Left as they are: %s\n", strings.Join(plan.Kept, ", "))
	for _, note := range plan.Notes {
		fmt.Fprintln(w, "Note:", note)
	}
	if fmt.Fprintln(w); dryRun {
		fmt.Fprintln(w, "This was a dry run, and nothing has changed.")
	}
}
