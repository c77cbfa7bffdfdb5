package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"streamer/internal/command/replay"
	"streamer/internal/connect"
	"streamer/internal/engine/ledger"
	"streamer/internal/sources"
	"streamer/internal/suggest"
	"streamer/sinks"
	"streamer/topology"
)

func (a *app) dlq() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "Count, show, redrive and drop dead letters",
		Example: "  streamer dlq list sales.yaml\n  streamer dlq show sales.yaml --step LKP_product\n" +
			"  streamer dlq redrive sales.yaml --code lookup_miss",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return wrongCall{errors.New("dlq needs one of list, show, redrive and drop")}
		},
	}
	cmd.AddCommand(a.dlqList(), a.dlqShow(), a.dlqRedrive(), a.dlqDrop())
	return cmd
}

// letterCall is what a dlq command works on.
type letterCall struct {
	*cobra.Command
	t        *topology.Topology
	services *connect.Services
	filter   ledger.Filter
}

// onLetters gives a command its topology and the flags that pick dead letters.
func onLetters(cmd *cobra.Command, run func(letterCall) error) *cobra.Command {
	var flags topologyFlags
	var filter ledger.Filter
	var from, to string
	cmd.Args = takes(aTopology)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.connected(args[0], func(t *topology.Topology, services *connect.Services) error {
			if err := errors.Join(parseTimeFlag("--from", from, t.Zone, &filter.From), parseTimeFlag("--to", to, t.Zone, &filter.To)); err != nil {
				return wrongCall{err}
			}
			return run(letterCall{cmd, t, services, filter})
		})
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&filter.Step, "step", "", "only rows that failed at this `STEP`")
	cmd.Flags().StringVar(&filter.Code, "code", "", "only rows with this `CAUSE`, such as lookup_miss")
	cmd.Flags().StringVar(&from, "from", "", "only rows that failed at this `TIME` or later")
	cmd.Flags().StringVar(&to, "to", "", "only rows that failed before this `TIME`")
	return cmd
}

func parseTimeFlag(flag, text string, zone *time.Location, into *time.Time) (err error) {
	if text == "" {
		return nil
	}
	if *into, err = sources.ParseTime(text, zone); err != nil {
		return fmt.Errorf("%s takes a time such as 2026-01-31T08:00:00Z, not %q", flag, text)
	}
	return nil
}

// sayNone tells that no letter was found, and whether a filter may be misspelt.
func (a *app) sayNone(c letterCall) error {
	var all []*replay.Tally
	var err error
	if c.filter != (ledger.Filter{}) {
		all, err = replay.Tallies(c.Context(), c.t, c.services, ledger.Filter{})
	}
	var steps, codes []string
	for _, tally := range all {
		steps, codes = append(steps, tally.Step), append(codes, tally.Code)
	}
	hint := "; for those that there are, run: streamer dlq list " + c.t.Path
	if step := c.filter.Step; step != "" && !slices.Contains(steps, step) && suggest.Hint(step, steps) != "" {
		hint = suggest.Hint(step, steps)
	} else if code := c.filter.Code; code != "" && !slices.Contains(codes, code) && suggest.Hint(code, codes) != "" {
		hint = suggest.Hint(code, codes)
	}
	if len(all) == 0 {
		a.say(c.t.Name + " has no dead letters")
	} else {
		a.say("no dead letter matches" + printable(hint))
	}
	return err
}

func (a *app) dlqList() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list TOPOLOGY",
		Short:   "Count dead letters by step and cause",
		Long:    "Count dead letters by step and cause. Those that have been redriven, replayed or dropped are left out.",
		Example: "  streamer dlq list sales.yaml\n  streamer dlq list sales.yaml --from 2026-01-31 --json",
	}
	return onLetters(cmd, func(c letterCall) error {
		tallies, err := replay.Tallies(c.Context(), c.t, c.services, c.filter)
		switch {
		case err != nil:
			return err
		case a.json:
			return writeJSON(c.OutOrStdout(), tallies...)
		case len(tallies) == 0:
			return a.sayNone(c)
		}
		table := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "STEP\tCODE\tCOUNT\tFIRST\tLAST\tLAST ERROR")
		for _, t := range tallies {
			_, _ = english.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\n", printable(t.Step), printable(t.Code), t.Count,
				t.First.Format(time.RFC3339), t.Last.Format(time.RFC3339), shortened(t.Error, 100))
		}
		return table.Flush()
	})
}

// shortened returns text for a terminal, cut to some characters.
func shortened(text string, most int) string {
	if utf8.RuneCountInString(text) > most {
		text = fmt.Sprintf("%.*s…", most-1, text)
	}
	return printable(text)
}

func writeLetter(w io.Writer, s sinks.ShownLetter) {
	const mostShown = 2000
	fmt.Fprintf(w, "%s  %s  %s", s.FailedAt.Format(time.RFC3339), printable(s.Step), printable(s.Code))
	if s.Topic != "" {
		fmt.Fprintf(w, "  %s:%d:%d", printable(s.Topic), *s.Partition, *s.Offset)
	}
	fmt.Fprintf(w, "\n  error:  %s\n", shortened(s.Error, mostShown))
	switch {
	case s.Delete:
		fmt.Fprintf(w, "  delete: %s\n", shortened(string(s.Row), mostShown))
	case s.Row != nil:
		fmt.Fprintf(w, "  row:    %s\n", shortened(string(s.Row), mostShown))
	case s.Value != nil:
		fmt.Fprintf(w, "  record: %s\n", shortened(*s.Value, mostShown))
	case s.ValueBase64 != nil:
		fmt.Fprintf(w, "  record: %s\n", shortened(fmt.Sprintf("% x", s.ValueBase64), mostShown))
	}
}

func (a *app) dlqShow() *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:   "show TOPOLOGY",
		Short: "Show dead letters, each with its row",
		Long: `Show dead letters: the step, the cause, the source record's place, and the step's input row.
A record that could not be decoded is shown as it is. Those that have been redriven, replayed or dropped are left out.`,
		Example: "  streamer dlq show sales.yaml --step LKP_product\n  streamer dlq show sales.yaml --json",
	}
	cmd.Flags().UintVar(&limit, "limit", 20, "show at most `N`; 0 shows all, as --json does unless this is given")
	return onLetters(cmd, func(c letterCall) error {
		if a.json && !c.Flags().Changed("limit") {
			limit = 0
		}
		out, count, errEnough := bufio.NewWriterSize(c.OutOrStdout(), 64<<10), uint(0), errors.New("enough")
		var line []byte
		err := replay.Letters(c.Context(), c.t, c.services, c.filter, func(l *sinks.Letter) error {
			if count++; limit > 0 && count > limit {
				return errEnough
			} else if a.json {
				shown := l.Shown()
				line = append(shown.AppendJSON(line[:0]), '\n')
				_, err := out.Write(line)
				return err
			}
			writeLetter(out, l.Shown())
			return nil
		})
		switch flushErr := out.Flush(); {
		case errors.Is(err, errEnough):
			a.say("There are more; to see all, add --limit 0")
			return flushErr
		case err == nil && count == 0:
			return a.sayNone(c)
		default:
			return errors.Join(err, flushErr)
		}
	})
}
