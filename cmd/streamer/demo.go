package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"streamer/internal/command/demo"
	"streamer/internal/engine"
)

const anyPort = "0"

func (a *app) demo() *cobra.Command {
	var once bool
	var observed observers
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run an example on embedded services, and show the result",
		Long: `Start Kafka, a schema registry, Redis and ClickHouse on loopback, run made-up orders through the
sales example, and show the warehouse's rows and the dead letters. Orders then keep coming until it is stopped,
and the console shows them on a free port of loopback, or at --listen.`,
		Example: "  streamer demo --once\n  streamer demo",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx := cmd.Context()
			a.say("Starting the services, and producing the sample orders…")
			d, err := demo.Start(ctx, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, d.Close()) }()
			if !once {
				observed.address = cmp.Or(observed.address, anyPort)
			}
			if err := observed.start(a, d.Topology, d.Services); err != nil {
				return err
			}
			defer observed.stop()
			if err := a.showSample(ctx, cmd.OutOrStdout(), d, &observed); err != nil || once || ctx.Err() != nil {
				return err
			}
			a.say("\nOrders keep coming. Stop with Ctrl-C. Meanwhile, in another terminal:\n")
			for _, line := range d.Env {
				a.say("  export " + line)
			}
			a.say("  streamer check " + d.Topology.Path)
			a.say("  streamer status " + d.Topology.Path)
			a.say("  streamer trace " + d.Topology.Path + " --table top_categories --where 'RANKINDEX = 1' --rows 1")
			a.say("\nWatch them in the console: " + strings.Replace(observed.url, "[::]", "localhost", 1) + "\n")
			group, ctx := errgroup.WithContext(ctx)
			group.Go(func() error { return d.KeepSelling(ctx) })
			group.Go(func() error {
				_, err := observed.run(ctx, d.Topology, d.Services, engine.Options{Log: a.log, Progress: a.reportProgress()})
				return err
			})
			defer clearProgress()
			return group.Wait()
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "exit when the sample orders are in")
	observed.add(cmd)
	return cmd
}

func (a *app) showSample(ctx context.Context, w io.Writer, d *demo.Demo, observed *observers) error {
	report, err := observed.run(ctx, d.Topology, d.Services, engine.Options{UntilEnd: true, Log: a.log})
	if err := errors.Join(err, a.summarize(w, report)); err != nil || ctx.Err() != nil {
		return err
	}
	exhibits, err := d.Exhibits(ctx)
	for _, exhibit := range exhibits {
		if a.json {
			err = errors.Join(err, writeRows(w, exhibit.Rows))
			continue
		}
		fmt.Fprintf(w, "\n%s\n", exhibit.Title)
		err = errors.Join(err, writeTable(w, exhibit.Rows))
	}
	return err
}
