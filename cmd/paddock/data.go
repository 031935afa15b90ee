package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

func (a *app) get() *cobra.Command {
	cmd := &cobra.Command{Use: "get PATH", Short: "Write a node's data: exactly if piped, and escaped on a terminal", Args: cobra.ExactArgs(1)}
	cmd.RunE = a.once(func(ctx context.Context, c coord.Coordinator, path string) error {
		data, stat, err := c.Get(ctx, path)
		switch {
		case err != nil:
		case a.json:
			_, err = fmt.Println(jsonOf(struct {
				entry
				payload
			}{entryOf(path, stat), payloadOf(data)}))
		case isTerminal(os.Stdout) && len(data) > 0:
			_, err = fmt.Println(strings.TrimSuffix(lines(string(data)), "\n"))
		default:
			_, err = os.Stdout.Write(data)
		}
		return err
	})
	return a.withJSON(cmd)
}

func (a *app) set() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set PATH VALUE",
		Short:   "Set a node, making it and its parents if need be; - reads standard input",
		Example: "  paddock set /config/region eu\n  paddock set /config/routes - < routes.json\n  paddock set /config/offset -- -5",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			a.makesRoot = true
			data := []byte(args[1])
			if args[1] == "-" {
				if data, err = readAll(os.Stdin, "standard input"); err != nil {
					return err
				}
			}
			return a.once(func(ctx context.Context, c coord.Coordinator, path string) error {
				return recipes.SetAll(ctx, c, path, data)
			})(cmd, args)
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; put -- before a value that starts with -", err)
	})
	return cmd
}

func (a *app) rm() *cobra.Command {
	var recursive, force bool
	cmd := &cobra.Command{Use: "rm PATH", Short: "Delete a node", Args: cobra.ExactArgs(1)}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "delete all that is below it too")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "succeed if there is no such node")
	cmd.RunE = a.once(func(ctx context.Context, c coord.Coordinator, path string) error {
		if path == "/" {
			return errors.New("the root cannot be deleted; name its children")
		}
		err := c.Delete(ctx, path, coord.AnyVersion)
		switch {
		case !errors.Is(err, coord.ErrNotEmpty):
			return err
		case !recursive:
			return fmt.Errorf("%w; -r deletes them too", err)
		}
		p, deleted := newProgress(), 0
		defer p.clear()
		return recipes.DeleteAll(ctx, coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) (all []coord.Result) {
			for chunk := range slices.Chunk(ops, 1000) {
				for i, r := range next(ctx, chunk...) {
					if all = append(all, r); r.Err == nil && chunk[i].Kind == coord.OpDelete {
						deleted++
						p.show("deleting", deleted)
					}
				}
			}
			return all
		}), path)
	})
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := run(cmd, args); !force || !errors.Is(err, coord.ErrNoNode) { // The root may be missing too.
			return err
		}
		return nil
	}
	return cmd
}

func (a *app) watch() *cobra.Command {
	var recursive bool
	cmd := &cobra.Command{Use: "watch PATH", Short: "Show a node and its children, and then each change, until interrupted", Args: cobra.ExactArgs(1)}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "watch all that is below it")
	cmd.RunE = a.lasting(func(ctx context.Context, c coord.Coordinator, top string) error {
		scope := recipes.CacheChildren
		if recursive {
			scope = recipes.CacheSubtree
		}
		cache := recipes.NewCache(c, top, scope)
		go func() { _ = cache.Run(ctx) }() // Observe reports its error.
		go reportOutages(ctx, c)
		first := true
		for changes, err := range cache.Observe(ctx) {
			if err != nil {
				return err
			}
			if first && len(changes) == 0 {
				fmt.Fprintf(os.Stderr, "paddock: %s does not exist yet\n", line(top))
			}
			for _, change := range changes {
				if err := a.printChange(change, first); err != nil {
					return err
				}
			}
			first = false
		}
		return nil
	})
	return a.withJSON(cmd)
}

func (a *app) printChange(change recipes.Change, first bool) (err error) {
	event, node, now := "changed", change.Node, time.Now()
	switch {
	case first:
		event = "present"
	case change.Type == coord.EventCreated:
		event = "created"
	case change.Type == coord.EventDeleted:
		event, node.Data = "deleted", nil
	}
	if a.json {
		_, err = fmt.Println(jsonOf(struct {
			Time  time.Time `json:"time"`
			Event string    `json:"event"`
			Path  string    `json:"path"`
			payload
		}{now.UTC(), event, node.Path, payloadOf(node.Data)}))
	} else {
		_, err = fmt.Printf("%s  %s  %s  %s\n", now.Format(time.TimeOnly), event, line(node.Path), brief(string(node.Data)))
	}
	return err
}

func reportOutages(ctx context.Context, c coord.Coordinator) {
	online := true
	for state := range c.States(ctx) {
		if state.Online() != online && state.Status != coord.Closed {
			fmt.Fprintf(os.Stderr, "paddock: %v (%s)\n", state.Status, line(state.Server))
		}
		online = state.Online()
	}
}
