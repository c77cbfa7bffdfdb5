package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"streamer/internal/batch"
	"streamer/internal/connect"
	"streamer/internal/engine/preview"
	"streamer/internal/expr"
	"streamer/topology"
)

type evalFlags struct {
	topologyFlags
	topology string
	inputs   []string
	list     bool
}

func (a *app) eval() *cobra.Command {
	var flags evalFlags
	cmd := &cobra.Command{
		Use:   "eval EXPRESSION",
		Short: "Print the value of an expression",
		Long: `Print the value of an expression as JSON. With --topology it sees that file's timezone, params,
variables, routines and unconnected lookups. The exit status is 1 for a row error, and 2 for a mistake.`,
		Example: `  streamer eval "TO_CHAR(ADD_TO_DATE(TO_DATE('01/31/2026'), 'MM', 1), 'YYYY-MM-DD')"
  streamer eval '$$min_total * 2' --topology sales.yaml --param min_total=20
  streamer eval --list`,
		DisableFlagParsing: true, // as an expression may start with a minus
		Args: func(cmd *cobra.Command, args []string) error {
			if err := parseAroundMinus(cmd.Flags(), args); err != nil {
				return err
			}
			switch args = cmd.Flags().Args(); {
			case flags.list:
				return takes()(cmd, args)
			case len(args) > 1:
				return errors.New("eval takes one expression; put all of it in quotes")
			case len(flags.inputs) > 0 && flags.topology == "":
				return errors.New("--input feeds a topology's lookup; add --topology")
			}
			return takes("an expression, or --list")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags.list {
				return a.listFunctions(cmd.OutOrStdout())
			}
			text := cmd.Flags().Arg(0)
			value, err := flags.evaluate(cmd.Context(), text)
			if mistake, ok := errors.AsType[*expr.Error](err); ok {
				return wrongCall{errors.New(mistake.Message + pointAt(text, mistake.Offset))}
			} else if bad, ok := errors.AsType[*batch.RowError](err); ok {
				return fmt.Errorf("row error (%s): %s", bad.Code, printable(bad.Message))
			} else if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", value)
			return err
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&flags.topology, "topology", "", "evaluate within this topology `file`")
	cmd.Flags().StringArrayVar(&flags.inputs, "input", nil, "feed an unconnected lookup from a file, as `LOOKUP=FILE`; may be repeated")
	cmd.Flags().BoolVar(&flags.list, "list", false, "list the functions")
	return cmd
}

var flagLike = regexp.MustCompile(`^(--[a-z][a-z-]*(=|$)|-h$)`)

// parseAroundMinus parses flags, and takes any other word that starts with a minus for an argument.
func parseAroundMinus(set *pflag.FlagSet, words []string) error {
	var before, after []string
	for i, word := range words {
		if word == "--" {
			after = append(after, words[i+1:]...)
			break
		}
		if strings.HasPrefix(word, "-") && !flagLike.MatchString(word) {
			after = append(after, word)
		} else {
			before = append(before, word)
		}
	}
	err := set.Parse(append(append(before, "--"), after...))
	if err == nil && set.Changed("help") {
		return pflag.ErrHelp
	}
	return err
}

func (f *evalFlags) evaluate(ctx context.Context, text string) (value []byte, err error) {
	if f.topology == "" {
		params, err := pairs("--param", "NAME=VALUE", f.params)
		if err != nil {
			return nil, err
		}
		env := &expr.Env{Params: map[string]expr.Constant{}}
		for name, value := range params {
			env.Params[name] = expr.ParseConstant(value, false)
		}
		return expr.EvalJSON(text, env, nil)
	}
	files, err := pairs("--input", "LOOKUP=FILE", f.inputs)
	if err != nil {
		return nil, err
	}
	err = f.connected(f.topology, func(t *topology.Topology, services *connect.Services) error {
		value, err = preview.Eval(ctx, t, topology.Catalog{Services: services, Inputs: files}, text)
		return err
	})
	return value, err
}

// pointAt shows the line that holds a byte of text, with a mark under its character.
func pointAt(text string, offset int) string {
	const reach = 60
	offset = min(offset, len(text))
	before := []rune(text[strings.LastIndexByte(text[:offset], '\n')+1 : offset])
	before = before[max(len(before)-reach, 0):]
	after, _, _ := strings.Cut(text[offset:], "\n")
	return fmt.Sprintf("\n  %s%.*s\n  %*s^", printable(string(before)), reach, printable(after), len(before), "")
}

func (a *app) listFunctions(w io.Writer) error {
	if a.json {
		return writeJSON(w, expr.Functions()...)
	}
	var out strings.Builder
	category := ""
	for _, f := range expr.Functions() {
		if f.Category != category {
			category = f.Category
			fmt.Fprintf(&out, "%s\n\n", strings.ToUpper(category))
		}
		fmt.Fprintf(&out, "  %s\n      %s\n      %s\n\n", strings.Join(f.Signatures, "\n  "), f.Description,
			strings.TrimSuffix(f.Example+"  →  "+f.Result, "  →  "))
	}
	_, err := io.WriteString(w, out.String())
	return err
}
