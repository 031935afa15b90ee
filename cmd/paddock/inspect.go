package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/coord"
)

// A finding explains what is at a path.
type finding struct {
	Path    string `json:"path"`
	Recipe  string `json:"recipe"`
	Summary string `json:"summary"`
	// Counts are the summary's numbers.
	Counts map[string]int64 `json:"counts,omitempty"`
	Rows   []row            `json:"entries"`
}

// A row is a holder, a waiter, a member, a shard, or a part of a queue.
type row struct {
	Role       string    `json:"role"`
	ID         string    `json:"id"`
	Detail     string    `json:"detail,omitempty"`
	Node       string    `json:"node,omitempty"`
	Session    string    `json:"session,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	AgeSeconds float64   `json:"ageSeconds"`
}

func (f *finding) add(r row) {
	if !r.Since.IsZero() {
		r.Since, r.AgeSeconds = r.Since.UTC(), max(0, time.Since(r.Since).Round(time.Millisecond).Seconds())
	}
	f.Rows = append(f.Rows, r)
}

func (a *app) inspect() *cobra.Command {
	cmd := &cobra.Command{Use: "inspect PATH", Short: "Recognise the recipe at a path, and say who holds, waits, leads or belongs", Args: cobra.ExactArgs(1)}
	cmd.RunE = a.once(func(ctx context.Context, c coord.Coordinator, path string) error {
		f, err := recognise(ctx, c, path)
		if err != nil {
			return err
		}
		out := bufio.NewWriter(os.Stdout)
		if a.json {
			fmt.Fprintln(out, jsonOf(f))
			return out.Flush()
		}
		fmt.Fprintf(out, "%s: %s, %s\n", line(f.Path), f.Recipe, line(f.Summary))
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		for i, r := range f.Rows {
			if i == 0 {
				fmt.Fprintln(table, "\nROLE\tID\tAGE\tSESSION\tDETAIL")
			}
			age := "-"
			if !r.Since.IsZero() {
				age = (time.Duration(r.AgeSeconds) * time.Second).String()
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.Role, brief(r.ID), age, r.Session, line(r.Detail))
		}
		_ = table.Flush() // out keeps the error.
		return out.Flush()
	})
	return a.withJSON(cmd)
}
