package move

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/offsets"
)

const (
	// mostSpent writes are worth making to raise ZooKeeper's own zxid, which clients of every kind see.
	mostSpent = 50_000
	// mostTable is well within what a connection reads.
	mostTable = 32 << 10
)

// Offset returns what Paddock's clients add to the root's zxids on ZooKeeper, and 0 on etcd.
// Its first release, and other libraries, add nothing.
func (r Root) Offset(ctx context.Context) (int64, error) {
	if r.gate != nil {
		return 0, nil
	}
	data, _, err := r.client.Get(ctx, offsets.Path)
	if err != nil {
		return 0, ignore(err, coord.ErrNoNode)
	}
	table, err := offsets.Parse(data)
	return table.At(r.path), err
}

// offsets returns ZooKeeper's table, and its node. On etcd it is empty.
func (s *side) offsets(ctx context.Context) (offsets.Table, coord.Result, error) {
	if s.gate != nil {
		return nil, coord.Result{}, nil
	}
	results, err := s.do(ctx, []coord.Op{coord.GetOp(offsets.Path)}, coord.ErrNoNode)
	if err != nil {
		return nil, coord.Result{}, err
	}
	table, err := offsets.Parse(results[0].Data)
	return table, results[0], err
}

// spend writes so many times, and returns the last zxid without any offset.
func (s *side) spend(ctx context.Context, times int64) (int64, offsets.Table, error) {
	table, _, err := s.offsets(ctx)
	if err != nil {
		return 0, nil, err
	}
	touch := []coord.Op{coord.SetOp(s.recordPath(), s.encode(), coord.AnyVersion)}
	results, err := s.do(ctx, slices.Repeat(touch, int(times)))
	if err != nil {
		return 0, nil, err
	}
	return results[times-1].Stat.Mzxid - table.At(s.recordPath()), table, nil
}

func (s *side) highestToken(ctx context.Context) (int64, error) {
	zxid, table, err := s.spend(ctx, 1)
	var most int64
	for root, offset := range table {
		if overlap(root, s.path) {
			most = max(most, offset)
		}
	}
	return zxid + most, err
}

// raiseEmpty puts the zxids of what is written from now on above floor.
func (s *side) raiseEmpty(ctx context.Context, floor int64) error {
	s.options.Progress("raising tokens", 0)
	for gap := int64(1); s.gate == nil && gap <= mostSpent; {
		zxid, table, err := s.spend(ctx, min(gap, nodesAtOnce))
		if err != nil {
			return err
		}
		offset := table.At(s.path)
		if offset > 0 && s.options.NoOffset {
			return fmt.Errorf("%w: %s has one already", ErrOffset, s.name)
		}
		if gap = floor - zxid - offset; gap <= 0 {
			return nil
		}
	}
	return s.raise(ctx, floor)
}

// raise puts the zxids of existing nodes above floor too.
func (s *side) raise(ctx context.Context, floor int64) error {
	switch {
	case floor < 0 || floor >= offsets.Most:
		return fmt.Errorf("%w: tokens cannot be raised above %d; the floor must be from 0 to 2^62-1", coord.ErrInvalid, floor)
	case s.gate != nil:
		return s.gate.RaiseZxids(ctx, floor)
	}
	for {
		table, stored, err := s.offsets(ctx)
		switch {
		case err != nil || table.At(s.path) > floor:
			return err
		case s.options.NoOffset:
			return fmt.Errorf("%w: the zxids of %s are not above %d", ErrOffset, s.name, floor)
		}
		table[s.path] = floor + 1
		op := coord.SetOp(offsets.Path, table.Encode(), stored.Stat.Version)
		if len(op.Data) > mostTable {
			return fmt.Errorf("%w: %s lists too many roots", coord.ErrTooLarge, offsets.Path)
		} else if stored.Err != nil {
			op = coord.CreateOp(offsets.Path, op.Data, coord.NodeACL(openToAll...))
		}
		// The change costs every client its connection, so the outcome is usually unknown.
		_, err = s.do(ctx, []coord.Op{op}, coord.ErrBadVersion, coord.ErrNodeExists)
		if err != nil && !errors.Is(err, coord.ErrUnknownOutcome) {
			return fmt.Errorf("raising tokens: %w", err)
		}
	}
}
