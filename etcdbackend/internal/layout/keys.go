// Package layout is how a tree of nodes is stored in etcd: the keys, and the
// records in them. It is stored data, which docs/etcd.md describes.
package layout

import (
	"fmt"
	"strings"
)

// Folder is the segment that follows the root in every key. It keeps a root
// apart from other roots beneath it, and from other programs' keys.
const Folder = ".paddock"

// Keys names the keys of one root.
type Keys struct{ base string }

// Under returns the keys of a root, which is a path other than "/".
func Under(root string) Keys { return Keys{root + "/" + Folder + "/"} }

// Meta holds the root's [Meta].
func (k Keys) Meta() string { return k.base + "meta" }

// Session holds the number of a session's latest connection.
func (k Keys) Session(id int64) string { return fmt.Sprintf("%ssession/%016x", k.base, id) }

// Sweeper is leased to the session that removes containers and TTL nodes.
func (k Keys) Sweeper() string { return k.base + "sweeper" }

// Fleeting lists the nodes that one transaction both created and deleted. They
// have no key of their own for a watch to see.
func (k Keys) Fleeting() string { return k.base + "fleeting" }

// Node holds a [Node]. The last slash of the path is doubled, so that a node's
// children share a prefix that its grandchildren do not.
func (k Keys) Node(path string) string {
	if path == "/" {
		return k.base + "node"
	}
	parent, name := Split(path)
	return k.Children(parent) + name
}

// Children is the prefix of the keys of a node's children.
func (k Keys) Children(path string) string { return k.Subtree(path) + "/" }

// Subtree is the prefix of the keys of a node's descendants.
func (k Keys) Subtree(path string) string { return k.base + "node" + slashed(path) }

// Dir holds a node's [Dir], and is the prefix of its children's markers.
func (k Keys) Dir(path string) string { return k.base + "dir" + slashed(path) + "/" }

// Marker is an empty key that shares an ephemeral node's lease, so that the
// ephemeral children of a node can be counted and watched apart from the others.
func (k Keys) Marker(path string) string {
	parent, name := Split(path)
	return k.Dir(parent) + name
}

// Turns is the prefix of the keys of sessions that wait to write at a path.
func (k Keys) Turns(path string) string { return k.base + "turn" + slashed(path) + "/" }

// Turn is one session's place among them.
func (k Keys) Turn(path string, session int64) string {
	return fmt.Sprintf("%s%016x", k.Turns(path), session)
}

// Due is an empty key that offers a node to the sweeper from a time on, in Unix
// milliseconds. With an empty path it bounds a range of such keys.
func (k Keys) Due(at int64, path string) string {
	return fmt.Sprintf("%sdue/%016x%s", k.base, at, path)
}

// PathOfDue undoes Due.
func (k Keys) PathOfDue(key string) string { return key[min(len(key), len(k.Due(0, ""))):] }

// PathOfNode undoes Node.
func (k Keys) PathOfNode(key string) (path string, ok bool) {
	rest, ok := strings.CutPrefix(key, k.base+"node")
	if rest == "" {
		return "/", ok
	}
	return strings.Replace(rest, "//", "/", 1), ok
}

// PathOfDir undoes Dir, and gives the parent and the name for a Marker.
func (k Keys) PathOfDir(key string) (path, marker string, ok bool) {
	rest, ok := strings.CutPrefix(key, k.base+"dir")
	if path, marker, _ = strings.Cut(rest, "//"); path == "" {
		path = "/"
	}
	return path, marker, ok
}

// End returns the end of the range of keys with a prefix, which ends in a slash.
func End(prefix string) string { return prefix[:len(prefix)-1] + "0" }

// Split returns a path's parent and its last segment.
func Split(path string) (parent, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 1)], path[i+1:]
}

func slashed(path string) string { return strings.TrimSuffix(path, "/") + "/" }
