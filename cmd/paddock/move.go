package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/move"
	"github.com/paddock/paddock/etcdbackend"
	"github.com/paddock/paddock/zkbackend"
)

const secondSide = "\n\nTO uses the same TLS settings and credentials, unless a --to- flag or PADDOCK_TO_ variable is given."

func warnOf(offset int64) {
	if offset > 0 {
		fmt.Fprintln(os.Stderr, "paddock: tokens there are raised by an offset, which clients of Paddock's first release ignore: upgrade those before they fence by token")
	}
}

func (a *app) openRoot(ctx context.Context, p place, opts []coord.Option) (move.Root, coord.Coordinator, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	if p.scheme == "etcd" {
		// SASL can only have been meant for the other side.
		c, err := etcdbackend.OpenRoot(ctx, p.address, append(opts, func(c *coord.Config) { c.SASL = nil })...)
		return move.Etcd(p.String(), c), c, err
	}
	const user = "paddock-move"
	password := rand.Text()
	c, err := zkbackend.Connect(ctx, strings.Join(p.servers, ","), append(opts, coord.WithDigestAuth(user, password))...)
	return move.ZooKeeper(p.String(), c, p.root, coord.DigestACL(0, user, password)), c, err
}

// onRoots calls work with a root for each URL.
func (a *app) onRoots(cmd *cobra.Command, urls []string, o *move.Options, work func(context.Context, []move.Root) error) error {
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	roots := make([]move.Root, len(urls))
	for i, url := range urls {
		p, err := placeOf(url)
		if err != nil {
			return err
		}
		x := access{cmd, "to-"}
		if i == 0 || !x.given() {
			x = access{cmd: a.root}
		}
		opts, err := a.options(x)
		if err != nil {
			return err
		}
		var c coord.Coordinator
		if roots[i], c, err = a.openRoot(ctx, p, opts); err != nil {
			return explain(ctx, fmt.Errorf("%v: %w", p, a.unconnected(err)))
		}
		defer c.Close()
		ctx = a.whileOnline(ctx, c)
	}
	p := newProgress()
	o.Progress = p.show
	err := work(ctx, roots)
	if p.clear(); err != nil && ctx.Err() != nil {
		fmt.Fprintln(os.Stderr, "paddock: cut short, perhaps with a root closed: run the same command again, or paddock reopen")
	}
	return explain(ctx, err)
}

func (a *app) move() *cobra.Command {
	var o move.Options
	cmd := &cobra.Command{
		Use:   "move FROM TO",
		Short: "Move a root from one URL to another",
		Long: `Close FROM to leases and writes, copy it to TO, raise the fencing tokens there, verify the copy and open it.
Stop the clients first. FROM keeps its data. If a move is cut short, run it again.` + secondSide,
		Example: "  paddock move zk://zk1,zk2,zk3/app etcd://e1,e2,e3/app",
		Args:    cobra.ExactArgs(2),
	}
	access{cmd, "to-"}.declare()
	cmd.Flags().BoolVar(&o.DropACLs, "drop-acls", false, "leave the copies open to all")
	cmd.Flags().BoolVar(&o.NoOffset, "no-offset", false, "refuse to raise tokens in a way that Paddock's first release ignores")
	cmd.RunE = func(cmd *cobra.Command, urls []string) error {
		var report move.Report
		var offset int64
		err := a.onRoots(cmd, urls, &o, func(ctx context.Context, roots []move.Root) (err error) {
			if report, err = move.Move(ctx, roots[0], roots[1], o); err == nil {
				offset, err = roots[1].Offset(ctx)
			}
			return err
		})
		if errors.Is(err, move.ErrAccessLists) {
			return fmt.Errorf("%w; --drop-acls moves without them", err)
		} else if err != nil {
			return err
		}
		warnOf(offset)
		if report.Repeated {
			fmt.Fprintln(os.Stderr, "paddock: an earlier run had finished this move, so nothing was copied now")
		}
		if report.Nodes == 1 {
			fmt.Fprintln(os.Stderr, "paddock: the source had no children. If its URL was mistyped, the root that you meant is still open")
		}
		from, to := line(strings.TrimSpace(urls[0])), line(strings.TrimSpace(urls[1]))
		_, err = fmt.Printf("Moved %s to %s, where tokens are above %d.\n%s is closed and keeps its data. To go back to that:\n  paddock reopen %s %s\n",
			counted(report.Nodes, "node"), to, report.Floor, from, shellWord(from), shellWord(to))
		return err
	}
	return cmd
}

var plainWord = regexp.MustCompile(`^[\w:/,.-]+$`)

func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

func (a *app) reopen() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "reopen FROM [TO]",
		Short: "Open a root that a move has closed",
		Long: `Open FROM again. If the move had finished, give TO as well: it is closed first, and FROM's tokens are
raised above its own. What was written to TO is not copied back.

To discard the copy of a move that did not finish, give the two the other way round.` + secondSide,
		Args: cobra.RangeArgs(1, 2),
	}
	access{cmd, "to-"}.declare()
	cmd.Flags().BoolVar(&force, "force", false, "open FROM as it is, although TO may be granting leases too")
	cmd.RunE = func(cmd *cobra.Command, urls []string) error {
		if force {
			urls = urls[:1]
		}
		var o move.Options
		var offset int64
		err := a.onRoots(cmd, urls, &o, func(ctx context.Context, roots []move.Root) (err error) {
			var peer *move.Root
			if force {
				return move.ForceOpen(ctx, roots[0], o)
			} else if len(roots) == 2 {
				peer = &roots[1]
			}
			if err = move.Reopen(ctx, roots[0], peer, o); err == nil {
				offset, err = roots[0].Offset(ctx)
			}
			return err
		})
		if errors.Is(err, move.ErrHandedOver) {
			return fmt.Errorf("%w\nIf that is gone for good, --force opens this root regardless", err)
		} else if err == nil {
			warnOf(offset)
			_, err = fmt.Printf("%s is open.\n", line(strings.TrimSpace(urls[0])))
		}
		return err
	}
	return cmd
}

func (a *app) raise() *cobra.Command {
	return &cobra.Command{
		Use:   "raise-tokens FLOOR",
		Short: "Put every fencing token and version above FLOOR, as after a rebuild",
		Long: `Put every fencing token and Value version of the backend's root above FLOOR. Give the highest token
that the old ensemble can have given. Stop the clients first.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			number, base := strings.TrimSpace(args[0]), 10
			if hex, ok := strings.CutPrefix(strings.ToLower(number), "0x"); ok { // as servers print zxids
				number, base = hex, 16
			}
			floor, err := strconv.ParseUint(number, base, 62)
			if err != nil {
				return exit{statusUsage, fmt.Errorf("FLOOR must be a number below 2^62, in decimal or after 0x, and is %.40q", args[0])}
			}
			url, err := a.url()
			if err != nil {
				return err
			}
			var o move.Options
			var offset int64
			err = a.onRoots(cmd, []string{url}, &o, func(ctx context.Context, roots []move.Root) (err error) {
				if err = move.Raise(ctx, roots[0], int64(floor), o); err == nil {
					offset, err = roots[0].Offset(ctx)
				}
				return err
			})
			if err != nil {
				return err
			}
			warnOf(offset)
			_, err = fmt.Printf("Tokens of %s are above %d.\n", line(url), floor)
			return err
		},
	}
}
