package ensemble

import (
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/paddock/paddock/simbackend/internal/tree"
)

// A Command is a request about the connection itself, which its server answers
// without the leader.
type Command interface{ run(*Conn) error }

// How a command fails, besides [errors.ErrUnsupported].
var (
	ErrAuthFailed = errors.New("unknown authentication scheme")
	ErrNoWatch    = errors.New("no such watch")
)

// fatal reports whether the server hangs up after it has answered with err.
func fatal(err error) bool {
	return errors.Is(err, ErrAuthFailed) || errors.Is(err, errOversize) || errors.Is(err, errors.ErrUnsupported)
}

// Authenticate adds an identity to the connection.
type Authenticate struct{ Scheme, Credential string }

func (a Authenticate) run(c *Conn) error {
	switch a.Scheme {
	case "ip": // It proves nothing that the server did not know.
		return nil
	case "digest":
		c.identify(tree.Identity{Scheme: "digest", ID: digestID(a.Credential)})
		return nil
	}
	return ErrAuthFailed
}

func (c *Conn) identify(id tree.Identity) {
	if !slices.Contains(c.identities, id) {
		c.identities = append(slices.Clip(c.identities), id)
	}
}

// digestID hashes the whole credential, which need not have a colon.
func digestID(credential string) string {
	user, _, _ := strings.Cut(credential, ":")
	sum := sha1.Sum([]byte(credential))
	return user + ":" + base64.StdEncoding.EncodeToString(sum[:])
}

// Unimplemented stands for any request that the server does not know.
type Unimplemented struct{}

func (Unimplemented) run(*Conn) error { return errors.ErrUnsupported }

// Refused reports whether a connection from the client to the server would be
// turned away before any handshake.
func (c *Client) Refused(server int) bool {
	return c.refused.on(c.world) || c.world.servers[server-1].role == down
}

// Rate returns the speed of the client's clock, where the servers' is 1.
func (c *Client) Rate() float64 { return c.clock.rate }
