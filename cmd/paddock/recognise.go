package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// The recipes' layouts are stored data, so these do not change.
var (
	contenderName = regexp.MustCompile(`((^|-)(lock|latch|lease)-|__(WRIT|READ|lock|rlock)__)\d{10}$`)
	latchName     = regexp.MustCompile(`(^|-)latch-\d{10}$`)
	readerName    = regexp.MustCompile(`__(READ|rlock)__\d{10}$`)
	writerName    = regexp.MustCompile(`__WRIT__\d{10}$`)
	laneName      = regexp.MustCompile(`^priority-\d{3}$`)
	entrantName   = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	ticketName    = regexp.MustCompile(`^_c_[0-9a-f-]{36}-(update|barrier|put)$`)
)

// An inspection fills in a finding.
type inspection struct {
	finding
	c     coord.Coordinator
	names []string
}

func recognise(ctx context.Context, c coord.Coordinator, at string) (finding, error) {
	data, _, err := c.Get(ctx, at)
	if err != nil {
		return finding{}, err
	}
	names, _, err := c.Children(ctx, at)
	if err != nil {
		return finding{}, err
	}
	in := &inspection{finding{Path: at, Rows: []row{}}, c, slices.DeleteFunc(names, ticketName.MatchString)}
	has := func(name string) bool { return slices.Contains(in.names, name) }
	only := func(allowed ...string) bool {
		return !slices.ContainsFunc(in.names, func(name string) bool { return !slices.Contains(allowed, name) })
	}
	switch {
	case in.any(contenderName):
		err = in.line(ctx)
	case in.any(laneName) || (has("revision") || has("delayed")) && only("revision", "delayed", "dead", "idle") || has("idle") && only("idle"):
		err = in.queue(ctx)
	case has("plan") && only("plan", "members", "locks"):
		err = in.partitioner(ctx)
	case has("leases") && only("leases", "locks"):
		err = in.semaphore(ctx)
	default:
		err = in.members(ctx)
	}
	if in.Recipe == "" || errors.Is(err, recipes.ErrMalformed) {
		in.plain(data)
		err = ignore(err, recipes.ErrMalformed)
	}
	return in.finding, err
}

func ignore(err, borne error) error {
	if errors.Is(err, borne) {
		return nil
	}
	return err
}

func (in *inspection) any(name *regexp.Regexp) bool {
	return slices.ContainsFunc(in.names, name.MatchString)
}

// tally sums up the rows of the given roles.
func (in *inspection) tally(recipe string, roles ...string) {
	in.Recipe, in.Counts = recipe, map[string]int64{}
	var parts []string
	for _, role := range roles {
		n := 0
		for _, r := range in.Rows {
			if r.Role == role {
				n++
			}
		}
		in.Counts[role+"s"] = int64(n)
		parts = append(parts, counted(n, role))
	}
	in.Summary = strings.Join(parts, ", ")
}

func rowOf(role string, c recipes.Contender, detail string) row {
	return row{Role: role, ID: c.ID, Detail: detail, Node: c.Path, Session: sessionText(c.SessionID), Since: c.Since}
}

// contenders reads any kind of line, since a mutex honours them all.
func (in *inspection) contenders(ctx context.Context, child string) ([]recipes.Contender, error) {
	return recipes.NewMutex(in.c, path.Join(in.Path, child)).Contenders(ctx)
}

func (in *inspection) line(ctx context.Context) error {
	recipe, first, rest := "mutex", "holder", "waiter"
	if in.any(latchName) {
		recipe, first, rest = "election", "leader", "candidate"
	} else if in.any(readerName) || in.any(writerName) {
		recipe = "read-write mutex"
	}
	all, err := in.contenders(ctx, "")
	onlyReaders := true
	for i, c := range all {
		role, detail := rest, ""
		if onlyReaders = onlyReaders && readerName.MatchString(c.Path); i == 0 || onlyReaders {
			role = first
		}
		if readerName.MatchString(c.Path) {
			detail = "reader"
		} else if recipe == "read-write mutex" {
			detail = "writer"
		}
		in.add(rowOf(role, c, detail))
	}
	in.tally(recipe, first, rest)
	return err
}

func (in *inspection) semaphore(ctx context.Context) error {
	holders, holdersErr := in.contenders(ctx, "leases")
	waiters, waitersErr := in.contenders(ctx, "locks")
	for i, c := range holders {
		// The first waiter has a node in both places.
		if i < len(holders)-1 || len(waiters) == 0 || c.SessionID != waiters[0].SessionID || c.Since.Before(waiters[0].Since) {
			in.add(rowOf("holder", c, ""))
		}
	}
	for _, c := range waiters {
		in.add(rowOf("waiter", c, ""))
	}
	in.tally("semaphore", "holder", "waiter")
	return errors.Join(holdersErr, waitersErr)
}

func (in *inspection) partitioner(ctx context.Context) error {
	shards, err := recipes.NewPartitioner(in.c, in.Path).Shards(ctx)
	if err != nil {
		return err
	}
	members, err := in.contenders(ctx, "members")
	for _, c := range members {
		in.add(rowOf("member", c, ""))
	}
	for _, shard := range shards {
		r := rowOf("shard", shard.Owner, "owned by "+shard.Owner.ID)
		if r.ID = shard.Name; r.Node == "" {
			r.Detail = "no owner"
		}
		in.add(r)
	}
	in.tally("partitioner", "member", "shard")
	return err
}

func (in *inspection) queue(ctx context.Context) error {
	children, err := entries(ctx, in.c, in.Path, in.names)
	if err != nil {
		return err
	}
	counts := map[string]int64{"backlog": 0, "claims": 0, "delayed": 0, "dead": 0, "idle": 0}
	for _, e := range children {
		if item, claimed := strings.CutPrefix(e.Name, "taken-"); claimed {
			counts["claims"]++
			in.add(row{Role: "claim", ID: item, Node: e.Path, Session: e.Session, Since: e.Created})
		} else if laneName.MatchString(e.Name) && e.Children > 0 {
			counts["backlog"] += int64(e.Children)
			if err := in.lane(ctx, e); err != nil {
				return err
			}
		} else if _, counted := counts[e.Name]; counted {
			counts[e.Name] += int64(e.Children)
		}
	}
	in.Recipe, in.Counts = "queue", counts
	in.Summary = fmt.Sprintf("a backlog of %d with %d claimed; %d delayed, %d dead, %d consumers waiting",
		counts["backlog"], counts["claims"], counts["delayed"], counts["dead"], counts["idle"])
	return nil
}

// lane adds a priority's backlog, with the age of its oldest item.
func (in *inspection) lane(ctx context.Context, lane entry) error {
	items, _, err := in.c.Children(ctx, lane.Path)
	if len(items) == 0 {
		return ignore(err, coord.ErrNoNode)
	}
	number := func(name string) string { return name[strings.LastIndexByte(name, '-')+1:] }
	oldest := slices.MinFunc(items, func(a, b string) int { return strings.Compare(number(a), number(b)) })
	found, err := entries(ctx, in.c, lane.Path, []string{oldest})
	r := row{Role: "backlog", ID: lane.Name, Detail: fmt.Sprint(len(items), " queued"), Node: lane.Path}
	if len(found) > 0 {
		r.Since = found[0].Created
	}
	in.add(r)
	return err
}

// members recognises the recipes whose children are ephemeral and freely named.
func (in *inspection) members(ctx context.Context) error {
	children, err := entries(ctx, in.c, in.Path, in.names)
	children = slices.DeleteFunc(children, func(e entry) bool { return e.Session == "" })
	if len(children) == 0 {
		return err
	}
	ops := make([]coord.Op, len(children))
	for i, e := range children {
		ops[i] = coord.GetOp(e.Path)
	}
	reads := in.c.Batch(ctx, ops...)
	recipe, role := "group", "member"
	if strings.Contains(string(reads[0].Data), `"registrationTimeUTC"`) {
		recipe, role = "service", "instance"
	} else if !slices.ContainsFunc(children, func(e entry) bool { return !entrantName.MatchString(e.Name) || e.Bytes > 0 }) {
		recipe, role = "double barrier", "participant"
	}
	for i, e := range children {
		if err := ignore(reads[i].Err, coord.ErrNoNode); err != nil {
			return err
		}
		in.add(row{Role: role, ID: e.Name, Detail: fmt.Sprintf("%.200s", reads[i].Data), Node: e.Path, Session: e.Session, Since: e.Created})
	}
	in.tally(recipe, role)
	return nil
}

func (in *inspection) plain(data []byte) {
	in.Counts = map[string]int64{"bytes": int64(len(data)), "children": int64(len(in.names))}
	switch text := string(data); {
	case len(data) == 8 && (!utf8.Valid(data) || data[0] == 0):
		in.Counts["value"] = int64(binary.BigEndian.Uint64(data))
		in.Recipe, in.Summary = "counter", fmt.Sprint("at ", in.Counts["value"])
	case len(in.names) > 0:
		in.Recipe, in.Summary = "node", fmt.Sprintf("no recipe, with %d children and %d bytes", len(in.names), len(data))
	case len(data) > 0:
		in.Recipe, in.Summary = "value", fmt.Sprintf("%d bytes: %s", len(data), brief(text))
	default:
		in.Recipe, in.Summary = "node", "empty: a closed barrier, or a lock, election or group with nobody in it"
	}
}
