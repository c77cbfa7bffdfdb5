package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"streamer/internal/connect"
	"streamer/internal/engine/deployment"
	"streamer/topology"
)

func (a *app) reset() *cobra.Command {
	var flags topologyFlags
	var yes, force bool
	cmd := &cobra.Command{
		Use:   "reset TOPOLOGY",
		Short: "Forget a topology's offsets and state",
		Long: `Forget a topology's offsets and state, so that the next run starts again. Tables and dead letters
stay as they are: empty a table with no key first, or it gets every row a second time.`,
		Example: "  streamer reset sales.yaml\n  streamer reset sales.yaml --yes",
		Args:    takes(aTopology),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.connected(args[0], func(t *topology.Topology, services *connect.Services) error {
				deployed, err := deployment.Find(cmd.Context(), services.Kafka, t.Name)
				if err != nil {
					return err
				}
				question := fmt.Sprintf("Forget the offsets and state of %s? Its tables stay, so those with no key will get every row again.", t.Name)
				if !yes && !confirmed(cmd, question) {
					return errors.New("nothing was reset; answer y, or add --yes")
				}
				if err := deployed.Reset(cmd.Context(), force); err != nil {
					return err
				}
				if a.json {
					return writeJSON(cmd.OutOrStdout(), map[string]string{"reset": t.Name})
				}
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s was reset\n", t.Name)
				return err
			})
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&force, "force", false, "also drop committed rows that have not reached ClickHouse")
	return cmd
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
