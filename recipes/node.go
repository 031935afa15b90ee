package recipes

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// persistent is the mode of an ordinary node.
const persistent coord.Mode = 0

func join(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

func parentOf(path string) string { return path[:max(1, strings.LastIndexByte(path, '/'))] }

func baseOf(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// validateName checks a caller's text that becomes the name of a node.
func validateName(what, name string) error {
	if name == "" || strings.Contains(name, "/") {
		return fmt.Errorf("%w: the %s %.256q must not be empty or contain a slash", coord.ErrInvalid, what, name)
	}
	if err := coord.ValidatePath("/" + name); err != nil {
		return fmt.Errorf("the %s %.256q: %w", what, name, err)
	}
	return nil
}

// stored copies a caller's data, and turns nil, on which some peers crash,
// into empty.
func stored(data []byte) []byte { return append([]byte{}, data...) }

// attemptPrefix starts the name of every node that belongs to one call, as in Curator.
const attemptPrefix = "_c_"

func attemptName(id, marker string) string { return attemptPrefix + id + "-" + marker }

// makeDir creates dir and its missing ancestors, empty and with the given
// mode: persistent or [coord.Container]. Call it after a create has met
// [coord.ErrNoNode], in a loop, since a container can vanish again at once. It
// works upwards, so it needs no permission on the ancestors that exist.
func makeDir(ctx context.Context, t coord.Tree, dir string, mode coord.Mode) error {
	if dir == "/" {
		return fmt.Errorf("the client's namespace was deleted: %w", coord.ErrNoNode)
	}
	for {
		_, err := t.Create(ctx, dir, []byte{}, mode)
		switch {
		case replyLost(ctx, err):
			branch.Reached(ctx, "a parent is created again")
		case errors.Is(err, coord.ErrNoNode):
			if err := makeDir(ctx, t, parentOf(dir), mode); err != nil {
				return err
			}
		default:
			return ignore(cutShort(ctx, err), coord.ErrNodeExists)
		}
	}
}

// getAll reads the named children of dir, in one round trip.
func getAll(ctx context.Context, t coord.Tree, dir string, names []string) []coord.Result {
	reads := make([]coord.Op, len(names))
	for i, name := range names {
		reads[i] = coord.GetOp(join(dir, name))
	}
	return t.Batch(ctx, reads...)
}

// An ownNode is an ephemeral sequential node that belongs to one attempt on
// one session. Its name holds an id by which it is found after a lost reply,
// so it is never doubled, and never confused with an earlier attempt's.
type ownNode struct {
	session coord.Session
	dir     string
	marker  string
	prefix  string
	name    string // empty unless the node is known to have been made
	unsure  bool   // a create was sent, and its outcome is not known yet
}

// newOwnNode names a node dir/_c_<id>-<marker><sequence>, as Curator does.
// Whatever happens to create, the caller must see to free.
func newOwnNode(ctx context.Context, s coord.Session, dir, marker string) (*ownNode, error) {
	id, err := s.NewID(ctx)
	if err != nil {
		return nil, err
	}
	return &ownNode{session: s, dir: dir, marker: marker, prefix: attemptName(id, marker)}, nil
}

func (n *ownNode) path() string { return join(n.dir, n.name) }

// create makes the node, with containers for missing parents, and returns a
// listing of dir from after that. The two share one round trip.
func (n *ownNode) create(ctx context.Context, data []byte) ([]string, coord.Stat, error) {
	create := coord.CreateOp(join(n.dir, n.prefix), stored(data), coord.Ephemeral|coord.Sequential)
	for {
		results := n.session.Batch(ctx, create, coord.ChildrenOp(n.dir))
		made, list := &results[0], &results[1]
		switch {
		case made.Err == nil:
			n.name = baseOf(made.Path)
			if errors.Is(list.Err, coord.ErrAborted) {
				return n.session.Children(ctx, n.dir)
			}
			return list.Children, list.Stat, list.Err
		case errors.Is(made.Err, coord.ErrUnknownOutcome):
			n.unsure = true
			if names, stat, err := n.find(ctx); err != nil || n.name != "" {
				return names, stat, err
			}
			branch.Reached(ctx, "a lost create is sent again")
		case errors.Is(made.Err, coord.ErrNoNode):
			if err := makeDir(ctx, n.session, n.dir, coord.Container); err != nil {
				return nil, coord.Stat{}, err
			}
		default:
			return nil, coord.Stat{}, made.Err
		}
	}
}

// createBeside makes the node with the sequence number of another, if that is
// still there, and returns a fencing token.
func (n *ownNode) createBeside(ctx context.Context, other *ownNode, data []byte) (int64, error) {
	name := n.prefix + strings.TrimPrefix(other.name, other.prefix)
	create := coord.CreateOp(join(n.dir, name), stored(data), coord.Ephemeral)
	for n.name == "" {
		_, err := n.session.Multi(ctx, append(other.guards(), create)...)
		switch {
		case err == nil:
			n.name = name
		case errors.Is(err, coord.ErrUnknownOutcome):
			n.unsure = true
			branch.Reached(ctx, "a lost downgrade is looked for")
			_, _, err = n.find(ctx)
		}
		if err != nil {
			return 0, err
		}
	}
	_, stat, err := n.session.Get(ctx, n.path())
	return stat.Czxid, err
}

// find settles a create whose outcome is unknown.
func (n *ownNode) find(ctx context.Context) ([]string, coord.Stat, error) {
	names, stat, err := n.session.Children(ctx, n.dir)
	if ignore(err, coord.ErrNoNode) != nil {
		return nil, stat, err
	}
	n.unsure = false
	for _, name := range names {
		if strings.HasPrefix(name, n.prefix) {
			branch.Reached(ctx, "a lost create is found")
			n.name = name
		}
	}
	return names, stat, nil
}

func (n *ownNode) guards() []coord.Op { return []coord.Op{coord.CheckOp(n.path(), coord.AnyVersion)} }

func (n *ownNode) watch(ctx context.Context) error {
	gone, err := awaitChange(ctx, n.session, n.dir, n.name)
	if err == nil && gone {
		return errNodeDeleted
	}
	return err
}

// free deletes the node if it was made, with the errors of deleteOwn. Give it a
// context that does not end: see cleanUp.
func (n *ownNode) free(ctx context.Context, _ error) error {
	if n.unsure {
		branch.Reached(ctx, "a cancelled create is looked for")
		if _, _, err := n.find(ctx); err != nil {
			return err
		}
	}
	if n.name == "" {
		return nil
	}
	return deleteOwn(ctx, n.session, n.path())
}

// deleteOwn deletes a node across lost replies, so its name must be one that
// nobody else would create. [coord.ErrNoNode] means that another deleted it.
func deleteOwn(ctx context.Context, s coord.Session, path string) error {
	err := s.Delete(ctx, path, coord.AnyVersion)
	for replyLost(ctx, err) {
		branch.Reached(ctx, "a lost delete is sent again")
		err = ignore(s.Delete(ctx, path, coord.AnyVersion), coord.ErrNoNode)
	}
	return cutShort(ctx, err)
}
