package driver

import (
	"strings"

	"github.com/paddock/paddock/coord"
)

// SetOffsets has every zxid of the nodes at or below each root raised by its
// offset, in the replies that follow on this connection. Where roots nest, the
// largest applies. That keeps fencing tokens rising after data has come from
// another ensemble. The client keeps the map.
func (l *Link) SetOffsets(byRoot map[string]int64) { l.offsets.Store(&byRoot) }

func (l *Link) raiseZxids(op *coord.Op, r *coord.Result) {
	offsets := l.offsets.Load()
	if offsets == nil {
		return
	}
	for i := range min(len(op.Ops), len(r.Results)) {
		l.raiseZxids(&op.Ops[i], &r.Results[i])
	}
	if r.Stat == (coord.Stat{}) {
		return
	}
	var most int64
	for root, offset := range *offsets {
		if rest, ok := strings.CutPrefix(op.Path, strings.TrimSuffix(root, "/")); ok && (rest == "" || rest[0] == '/') {
			most = max(most, offset)
		}
	}
	r.Stat.Czxid += most
	r.Stat.Mzxid += most
	r.Stat.Pzxid += most
}
