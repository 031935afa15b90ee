package layout

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
)

// Version is the version of the layout that this code reads and writes.
const Version = 1

// Meta is what holds for a whole root. Every transaction compares its key, so a
// change takes effect for all clients at once.
type Meta struct {
	Version int `json:"version"`
	// Closed refuses writes.
	Closed bool `json:"closed"`
	// ZxidOffset is added to every zxid that a client is shown.
	ZxidOffset int64 `json:"zxidOffset"`
}

// Encode returns the value of the key.
func (m Meta) Encode() []byte {
	value, _ := json.Marshal(m) // It has no field that can fail.
	return value
}

// DecodeMeta refuses any layout but this one, with [errors.ErrUnsupported].
func DecodeMeta(value []byte) (m Meta, err error) {
	err = json.Unmarshal(value, &m)
	switch {
	case m.Version > Version:
		return m, fmt.Errorf("%w: the root has version %d of the key layout, and this release of Paddock knows only %d", errors.ErrUnsupported, m.Version, Version)
	case err != nil || m.Version < 1:
		return m, fmt.Errorf("%w: the root's meta key was not written by Paddock", errors.ErrUnsupported)
	}
	return m, nil
}

// A zxid is a revision, followed by bits that tell apart what happens in or after
// it: first the requests that share the transaction, then the ephemeral children
// that expire before their parent's Dir is next written.
const (
	zxidBits = 20
	// MaxRequests is how many requests can share a transaction.
	MaxRequests = 256
)

// Zxid numbers the nth request of the transaction that made a revision.
func Zxid(revision int64, nth int) int64 { return revision<<zxidBits + int64(nth) }

// ExpiryZxid numbers the state in which n children have expired since a zxid.
func ExpiryZxid(since int64, n int32) int64 {
	return Zxid(since>>zxidBits, min(MaxRequests+int(n), 1<<zxidBits-1))
}

// ErrCorrupt means that a key holds what Paddock does not write.
var ErrCorrupt = errors.New("its record in etcd was not written by Paddock")

// A Node is a node's data, and the fields of its Stat that its children leave alone.
type Node struct {
	Data              []byte
	Czxid, Mzxid      int64
	Ctime, Mtime, TTL int64 // milliseconds
	Owner             int64 // the key's lease
	Version           int32
	Container         bool
	// Replaces means that the write also deleted an earlier node of this name.
	Replaces bool
}

const (
	nilData = 1 << iota
	container
	replaces

	nodeHeader = 38
)

var be = binary.BigEndian

// Encode returns the value of the key. A transaction does not know its own
// revision, so zxids of the write itself are left for [DecodeNode] to complete.
func (n *Node) Encode() []byte {
	var flags byte
	if n.Data == nil {
		flags |= nilData
	}
	if n.Container {
		flags |= container
	}
	if n.Replaces {
		flags |= replaces
	}
	czxid := n.Czxid
	if czxid == n.Mzxid {
		czxid = 0
	}
	value := be.AppendUint32(append(make([]byte, 0, nodeHeader+len(n.Data)), flags, byte(n.Mzxid)), uint32(n.Version))
	for _, field := range []int64{czxid, n.Ctime, n.Mtime, n.TTL} {
		value = be.AppendUint64(value, uint64(field))
	}
	return append(value, n.Data...)
}

// DecodeNode takes a key's value, last revision and lease. It keeps the value.
func DecodeNode(value []byte, revision, lease int64) (*Node, error) {
	if len(value) < nodeHeader || value[0] > nilData|container|replaces {
		return nil, ErrCorrupt
	}
	field := func(i int) int64 { return int64(be.Uint64(value[6+8*i:])) }
	n := &Node{
		Mzxid: Zxid(revision, int(value[1])), Version: int32(be.Uint32(value[2:])),
		Czxid: field(0), Ctime: field(1), Mtime: field(2), TTL: field(3),
		Owner: lease, Container: value[0]&container != 0, Replaces: value[0]&replaces != 0,
	}
	if n.Czxid == 0 {
		n.Czxid = n.Mzxid
	}
	if value[0]&nilData == 0 {
		n.Data = value[nodeHeader:]
	}
	return n, nil
}

// A Dir counts a node's children. A node has one from its first child on.
type Dir struct {
	Pzxid int64
	// Created counts the children ever created, and so numbers the next.
	Created    int32
	Persistent int32
	// Ephemeral may count children that have expired: the markers do not.
	Ephemeral int32
	// Changes counts the children that the write added or removed.
	Changes int32
}

// Encode returns the value of the key.
func (d Dir) Encode() []byte {
	value := []byte{byte(d.Pzxid)}
	for _, field := range []int32{d.Created, d.Persistent, d.Ephemeral, d.Changes} {
		value = be.AppendUint32(value, uint32(field))
	}
	return value
}

// DecodeDir takes a key's value and last revision.
func DecodeDir(value []byte, revision int64) (Dir, error) {
	if len(value) != 1+4*4 {
		return Dir{}, ErrCorrupt
	}
	field := func(i int) int32 { return int32(be.Uint32(value[1+4*i:])) }
	return Dir{Pzxid: Zxid(revision, int(value[0])), Created: field(0), Persistent: field(1), Ephemeral: field(2), Changes: field(3)}, nil
}
