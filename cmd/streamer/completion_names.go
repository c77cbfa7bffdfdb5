package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"streamer/internal/batch"
	"streamer/internal/command/workflow"
	"streamer/internal/connect"
	"streamer/internal/expr"
	"streamer/topology"
)

// A file that does not load, or a service that does not answer, completes nothing: running the command tells why.

// brokerPatience is the longest that Tab waits for Kafka.
const brokerPatience = time.Second

// offer keeps the names that start as typed. Each may be followed by a tab and a description.
func offer(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	names = slices.DeleteFunc(names, func(name string) bool {
		name, _, _ = strings.Cut(name, "\t")
		return !strings.HasPrefix(name, typed) || printable(name) != name
	})
	directive := cobra.ShellCompDirectiveNoFileComp
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "=") || strings.HasSuffix(name, "/") }) {
		directive |= cobra.ShellCompDirectiveNoSpace
	}
	return names, directive
}

// namedTopology returns the file that the line names so far, or nothing.
func namedTopology(cmd *cobra.Command, args []string) string {
	var path string
	if flag := cmd.Flag("topology"); flag != nil {
		path = flag.Value.String()
	} else if len(args) > 0 {
		path = args[0]
	}
	return path
}

func fromTopology(list func(*topology.Topology) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		t, err := topology.Load(namedTopology(cmd, args), topology.Options{})
		if err != nil {
			return offer(nil, typed)
		}
		return offer(list(t), typed)
	}
}

var (
	streamNames = fromTopology((*topology.Topology).Streams)
	tableNames  = fromTopology((*topology.Topology).Tables)
	stepNames   = fromTopology(func(t *topology.Topology) (names []string) {
		for _, step := range t.Outline() {
			names = append(names, cobra.CompletionWithDesc(step.Name, step.Operator))
		}
		return names
	})
	inputNames = fromTopology(func(t *topology.Topology) (names []string) {
		for _, input := range t.Inputs() {
			names = append(names, input.Name+"=")
		}
		return names
	})
)

// inputPairs completes STEP=FILE. The shells do not agree on files after an equals sign, so it lists them itself.
func inputPairs(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	step, path, named := strings.Cut(typed, "=")
	if !named {
		return inputNames(cmd, args, typed)
	}
	dir, start := filepath.Split(path)
	entries, _ := os.ReadDir(filepath.Clean(dir))
	var pairs []string
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() {
			name += "/"
		}
		if name[0] != '.' || start != "" {
			pairs = append(pairs, step+"="+dir+name)
		}
	}
	return offer(pairs, typed)
}

func paramNames(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	path := namedTopology(cmd, args)
	if cmd.Name() == "workflow" {
		if w, err := workflow.Load(path, nil); err == nil {
			names = w.ParamNames()
		}
	} else if t, err := topology.Load(path, topology.Options{}); err == nil {
		names = t.ParamNames()
	}
	for i := range names {
		names[i] += "="
	}
	return offer(names, typed)
}

func errorCodes(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	for _, code := range batch.Codes {
		names = append(names, string(code))
	}
	return offer(names, typed)
}

func topicNames(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if config, err := new(topologyFlags).connections(namedTopology(cmd, args)); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), brokerPatience)
		defer cancel()
		_ = withServices(config, func(services *connect.Services) (err error) {
			names, err = services.Kafka.Topics(ctx)
			return err
		})
	}
	return offer(names, typed)
}

// evalWords also completes the values of flags, which cobra leaves to a command that parses its own.
func evalWords(cmd *cobra.Command, words []string, typed string) ([]string, cobra.ShellCompDirective) {
	if n := len(words) - 1; n >= 0 && strings.HasPrefix(words[n], "--") {
		if complete, ok := cmd.GetFlagCompletionFunc(words[n][len("--"):]); ok {
			_ = parseAroundMinus(cmd.Flags(), words[:n])
			return complete(cmd, nil, typed)
		}
	}
	var names []string
	for _, f := range expr.Functions() {
		for _, signature := range f.Signatures {
			name, _, _ := strings.Cut(signature, "(")
			names = append(names, cobra.CompletionWithDesc(name, signature))
		}
	}
	names, directive := offer(names, typed)
	return names, directive | cobra.ShellCompDirectiveNoSpace
}
