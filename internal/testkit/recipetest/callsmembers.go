package recipetest

import (
	"context"
	"errors"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// join has a client be the member a of a group until the trial is over.
func (tr *trial) join(ctx context.Context, c coord.Coordinator, path string) (*recipes.Membership, error) {
	m, err := recipes.NewGroup(c, path).Join(ctx, "a", []byte("old"))
	if err == nil {
		tr.afterwards(func() { _ = m.Leave(tr.ctx) }) // The obstacle may have ended it.
	}
	return m, err
}

// register has the admin register an instance until the trial is over.
func (tr *trial) register(id string) {
	r := got(recipes.NewDiscovery(tr.admin, tr.path).Register(tr.ctx, recipes.Instance{Service: "api", ID: id}))(tr)
	tr.afterwards(func() { tr.must(r.Deregister(tr.ctx)) })
}

// runShards has the admin own a partitioner's one shard until the trial is over.
func (tr *trial) runShards() {
	p := recipes.NewPartitioner(tr.admin, tr.path)
	tr.must(p.SetShards(tr.ctx, []string{"x"}))
	tr.afterwards(tr.start(tr.ctx, func(ctx context.Context) error {
		return p.Run(ctx, "admin", func(context.Context, string, *recipes.Lease) error { return nil })
	}))
	settleBriefly()
}

func count[T any](all []T) any { return len(all) }

func ownerIDs(shards []recipes.Shard) any {
	var ids []string
	for _, shard := range shards {
		ids = append(ids, shard.Owner.ID)
	}
	return ids
}

// picks returns a call that picks a group's one member.
func picks(name string, method func(*recipes.Group, context.Context) (recipes.Member, error)) call {
	return call{name, func(tr *trial) func(context.Context) error {
		tr.strict = true
		tr.must(errOf(tr.join(tr.ctx, tr.admin, tr.path)))
		return func(ctx context.Context) error {
			member, err := method(recipes.NewGroup(tr.c, tr.target()), ctx)
			return gives(member.ID, "a", err)
		}
	}}
}

var errDone = errors.New("the work is done")

var groupCalls = []call{
	{"Group.Join", func(tr *trial) func(context.Context) error {
		tr.strict = true
		first := got(tr.join(tr.ctx, tr.admin, tr.path))(tr)
		tr.later(func() { tr.must(first.Leave(tr.ctx)) })
		return func(ctx context.Context) error {
			_, err := tr.join(ctx, tr.c, tr.target())
			return gives(first.Context().Err() != nil, true, err)
		}
	}},
	{"Membership.Update", func(tr *trial) func(context.Context) error {
		tr.writes = true
		m := got(tr.join(tr.ctx, tr.c, tr.path))(tr)
		settleBriefly()
		return func(ctx context.Context) error {
			err := m.Update(ctx, []byte("new"))
			tr.afterwards(func() {
				n, there := tr.Node(tr.path + "/a")
				if there && !errors.Is(err, coord.ErrUnknownOutcome) {
					tr.must(same("that the data is new", string(n.Data) == "new", err == nil))
				}
			})
			return err
		}
	}},
	{"Membership.Leave", func(tr *trial) func(context.Context) error {
		tr.strict = true
		m := got(tr.join(tr.ctx, tr.c, tr.path))(tr)
		settleBriefly()
		return func(ctx context.Context) error {
			err := m.Leave(ctx)
			return gives(len(tr.owned()), 0, err)
		}
	}},
}

var memberCalls = []call{
	picks("Group.Next", (*recipes.Group).Next),
	picks("Group.Random", (*recipes.Group).Random),
	{"Group.Members", func(tr *trial) func(context.Context) error {
		tr.strict = true
		tr.must(errOf(tr.join(tr.ctx, tr.admin, tr.path)))
		return func(ctx context.Context) error {
			members, err := recipes.NewGroup(tr.c, tr.target()).Members(ctx)
			return gives(len(members), 1, err)
		}
	}},
	{"Group.Observe", func(tr *trial) func(context.Context) error {
		tr.strict, tr.outlasts = true, true
		tr.later(func() { tr.must(errOf(tr.join(tr.ctx, tr.admin, tr.path))) })
		return func(ctx context.Context) error {
			return sees(recipes.NewGroup(tr.c, tr.target()).Observe(ctx), count, 1)
		}
	}},
	{"Discovery.Register", func(tr *trial) func(context.Context) error {
		return func(ctx context.Context) error {
			r, err := recipes.NewDiscovery(tr.c, tr.target()).Register(ctx, recipes.Instance{Service: "api"})
			if err != nil {
				return err
			}
			tr.afterwards(func() { _ = r.Deregister(tr.ctx) }) // The obstacle may have ended it.
			return same("that it has an id", r.ID() != "", true)
		}
	}},
	{"Discovery.Instances", func(tr *trial) func(context.Context) error {
		tr.strict = true
		tr.register("a")
		return func(ctx context.Context) error {
			d := recipes.NewDiscovery(tr.c, tr.target())
			instances, err := d.Instances(ctx, "api")
			if err = gives(len(instances), 1, err); err != nil {
				return err
			}
			services, err := d.Services(ctx)
			return gives(services, []string{"api"}, err)
		}
	}},
	{"Discovery.Picker", func(tr *trial) func(context.Context) error {
		tr.outlasts = true
		tr.register("a")
		return func(ctx context.Context) error {
			p, err := recipes.NewDiscovery(tr.c, tr.target()).Picker(ctx, "api")
			if err != nil {
				return err
			}
			defer p.Close()
			instance, err := p.Pick()
			return gives(instance.ID, "a", err)
		}
	}},
	{"Partitioner.SetShards", func(tr *trial) func(context.Context) error {
		tr.effect = func() bool { return len(got(recipes.NewPartitioner(tr.admin, tr.path).Shards(tr.ctx))(tr)) == 2 }
		return func(ctx context.Context) error {
			return recipes.NewPartitioner(tr.c, tr.target()).SetShards(ctx, []string{"x", "y", "x"})
		}
	}},
	{"Partitioner.Shards", func(tr *trial) func(context.Context) error {
		tr.strict = true
		tr.runShards()
		return func(ctx context.Context) error {
			shards, err := recipes.NewPartitioner(tr.c, tr.target()).Shards(ctx)
			return gives(ownerIDs(shards), []string{"admin"}, err)
		}
	}},
	{"Partitioner.Observe", func(tr *trial) func(context.Context) error {
		tr.strict, tr.outlasts = true, true
		tr.runShards()
		return func(ctx context.Context) error {
			return sees(recipes.NewPartitioner(tr.c, tr.target()).Observe(ctx), ownerIDs, []string{"admin"})
		}
	}},
	{"Partitioner.Run", func(tr *trial) func(context.Context) error {
		tr.outlasts = true
		tr.later(func() { tr.must(recipes.NewPartitioner(tr.admin, tr.path).SetShards(tr.ctx, []string{"x"})) })
		return func(ctx context.Context) error {
			err := recipes.NewPartitioner(tr.c, tr.target()).Run(ctx, "a", func(context.Context, string, *recipes.Lease) error { return errDone })
			if err == nil {
				return errors.New("it has ended without an error")
			}
			return except(err, errDone)
		}
	}},
	{"Schedule.Run", func(tr *trial) func(context.Context) error {
		tr.outlasts = true
		return func(ctx context.Context) error {
			ran, times := 0, listed{time.Now().Add(2 * time.Second)}
			work := func(context.Context, time.Time, *recipes.Lease) error { ran++; return nil }
			err := recipes.NewSchedule(tr.c, tr.target(), times).Run(ctx, "a", work)
			if errors.Is(err, context.Canceled) && time.Now().After(times[0].Add(-time.Nanosecond)) { // It has run the time, or handed it back.
				settle()
				err = recipes.NewSchedule(tr.admin, tr.path, times).Run(tr.ctx, "b", work)
			}
			return gives(ran, 1, err)
		}
	}},
	{"Schedule.Feed", func(tr *trial) func(context.Context) error {
		tr.outlasts = true
		return func(ctx context.Context) error {
			s := recipes.NewSchedule(tr.c, tr.target(), listed{time.Now().Add(2 * time.Second)})
			err := s.Feed(ctx, recipes.NewQueue(tr.c, tr.path+"2"), 0, time.Time.MarshalText)
			return gives(got(recipes.NewQueue(tr.admin, tr.path+"2").Len(tr.ctx))(tr), 1, err)
		}
	}},
	{"Schedule.Status", func(tr *trial) func(context.Context) error {
		tr.must(tr.Preload(map[string][]byte{tr.path + "/last-run": []byte(`{"cursor":"2000-01-01T00:00:00Z","last":{"by":"a"}}`)}))
		return func(ctx context.Context) error {
			status, err := recipes.NewSchedule(tr.c, tr.target(), nil).Status(ctx)
			return gives(status.By, "a", err)
		}
	}},
}
