package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"streamer/internal/connect"
	"streamer/internal/engine/deployment"
	"streamer/sinks/kinds"
	"streamer/topology"
)

func (a *app) reset() *cobra.Command {
	var flags topologyFlags
	var options deployment.ResetOptions
	var yes, dryRun bool
	cmd := &cobra.Command{
		Use:   "reset TOPOLOGY",
		Short: "Forget a topology's offsets and state",
		Long: `Forget a topology's offsets and state, so that the next run starts again. Tables and dead letters stay as they
are, and that run is refused if it could leave one wrong. To fill the tables anew, use replay --rebuild instead.`,
		Example: "  streamer reset sales.yaml --dry-run\n  streamer reset sales.yaml --yes",
		Args:    takes(aTopology),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.connected(args[0], func(t *topology.Topology, services *connect.Services) error {
				ctx, out := cmd.Context(), cmd.OutOrStdout()
				deployed, err := deployment.Find(ctx, services.Kafka, t.Name)
				if err != nil {
					return err
				}
				reset, err := deployed.PlanReset(ctx, t, kinds.Stores(services), options)
				if err != nil {
					return err
				}
				for _, note := range reset.Notes {
					a.log.Warn(note)
				}
				if dryRun {
					return a.writeReset(out, "would_reset", t.Name, "%s can be reset. This was a dry run, and nothing has changed.\n")
				}
				if !yes && !confirmed(cmd, fmt.Sprintf("Forget the offsets and state of %s?", t.Name)) {
					return errors.New("nothing was reset; answer y, or add --yes")
				}
				if err := reset.Do(ctx); err != nil {
					return err
				}
				t.StateFolder().Clear()
				return a.writeReset(out, "reset", t.Name, "%s was reset\n")
			})
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be forgotten, and change nothing")
	cmd.Flags().BoolVar(&options.Force, "force", false, "also drop undelivered rows, and state that cannot be made again")
	cmd.Flags().BoolVar(&options.Moved, "moved", false, "the database that the feed wrote to is gone for good, and this one takes its place")
	return cmd
}

func (a *app) writeReset(w io.Writer, field, name, format string) error {
	if a.json {
		return writeJSON(w, map[string]string{field: name})
	}
	_, err := fmt.Fprintf(w, format, name)
	return err
}

func confirmed(cmd *cobra.Command, question string) bool {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		return false
	}
}
