package lock

import (
	"context"
	"errors"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes/internal/errs"
	"github.com/paddock/paddock/recipes/internal/znode"
)

// A Contender is recipes.Contender.
type Contender struct {
	ID, Path  string
	SessionID int64
	Since     time.Time
}

// ContenderAt describes the node at path.
func ContenderAt(path string, data []byte, stat coord.Stat) Contender {
	return Contender{ID: string(data), Path: path, SessionID: stat.EphemeralOwner, Since: stat.Ctime}
}

// Contenders reads up to most of the lock's contenders, first to last.
func (l *Lock) Contenders(ctx context.Context, call string, most int) ([]Contender, error) {
	if l.Invalid != nil {
		return nil, errs.Wrap(call, l.Path, l.Invalid)
	}
	// The sync keeps a lagging server from naming a holder that has long gone.
	list := l.Client.Batch(ctx, coord.SyncOp(), coord.ChildrenOp(l.Dir))[1]
	if list.Err != nil {
		return nil, errs.Wrap(call, l.Path, errs.Ignore(list.Err, coord.ErrNoNode))
	}
	var found []Contender
	for rest := layout.Contenders(list.Children); len(rest) > 0 && len(found) < most; {
		reads := make([]coord.Op, min(len(rest), most-len(found)))
		for i := range reads {
			reads[i] = coord.GetOp(znode.Join(l.Dir, rest[i].Name))
		}
		rest = rest[len(reads):]
		for i, r := range l.Client.Batch(ctx, reads...) {
			if r.Err == nil {
				found = append(found, ContenderAt(reads[i].Path, r.Data, r.Stat))
			} else if !errors.Is(r.Err, coord.ErrNoNode) {
				return nil, errs.Wrap(call, l.Path, r.Err)
			}
		}
	}
	return found, nil
}
