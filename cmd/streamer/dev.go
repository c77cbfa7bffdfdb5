package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"streamer/internal/connect"
	"streamer/internal/embedded"
)

func (a *app) dev() *cobra.Command {
	var dir, envFile string
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run Kafka, a schema registry, Redis and ClickHouse, for trying things out",
		Long: `Run all four services on loopback until stopped. ClickHouse is the real engine, fetched once with npm.
The other three are stand-ins. None asks for a password.`,
		Example: "  streamer dev\n  streamer dev --dir data --env-file dev.env",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if envFile != "" {
				// Scripts wait for the file, so one from an earlier run must not fool them.
				_ = os.Remove(envFile)
				defer os.Remove(envFile)
			}
			services, err := embedded.Start(cmd.Context(), embedded.Options{Dir: dir, UsualPorts: envFile == "", Progress: cmd.ErrOrStderr()})
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, services.Close()) }()
			env := services.Env()
			if envFile != "" {
				// A stack on ports of its own leaves the usual collector alone too, unless one is named.
				if os.Getenv("STREAMER_OTLP")+os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") == "" {
					env = append(env, connect.TracesOff)
				}
				if err := writeWhole(envFile, strings.Join(env, "\n")+"\n"); err != nil {
					return err
				}
			}
			if err := a.writeEnv(cmd.OutOrStdout(), env); err != nil {
				return err
			}
			a.say("Ready. Stop with Ctrl-C.")
			<-cmd.Context().Done()
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "keep topics, schemas and tables in this `folder` (default: forget them on exit)")
	cmd.Flags().StringVar(&envFile, "env-file", "", "use free ports, and write them to this `file` once all services are ready")
	return cmd
}

func writeWhole(path, text string) error {
	if err := os.WriteFile(path+".tmp", []byte(text), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

func (a *app) writeEnv(w io.Writer, env []string) error {
	if !a.json {
		_, err := fmt.Fprintln(w, strings.Join(env, "\n"))
		return err
	}
	values, _ := pairs("", "", env)
	return writeJSON(w, values)
}
