package sniff

import (
	"fmt"
	"io"
	"time"

	"github.com/paddock/paddock/internal/zkproto"
)

// A Session is what it takes to join a session.
type Session struct {
	id       int64
	timeout  time.Duration
	password string
}

// Session reads a server's handshake. It reports false if that says "expired".
func (f Frame) Session() (Session, bool) {
	d := f.body()
	grant := d.Grant()
	return Session{grant.SessionID, grant.Timeout, string(grant.Password)}, !d.Bad() && grant.Timeout > 0
}

// End joins the session over a new connection to a server, and closes it. It
// returns nil once the session is gone, also if it had ended earlier.
func (s Session) End(conn io.ReadWriter) error {
	var join zkproto.Encoder
	join.Frame(func() {
		join.Hello(zkproto.Handshake{Timeout: s.timeout, SessionID: s.id, Password: []byte(s.password)})
	})
	reply, err := exchange(conn, join)
	if err != nil {
		return err
	}
	if _, alive := reply.Session(); !alive {
		return nil
	}
	if reply, err = exchange(conn, zkproto.Request(1, zkproto.OpClose, nil)); err != nil {
		return err
	}
	d := reply.body()
	if code := d.ReplyHeader().Code; code != zkproto.CodeOK || d.Bad() {
		return fmt.Errorf("the server refused to close the session, with code %d", code)
	}
	return nil
}

func exchange(conn io.ReadWriter, frame []byte) (Frame, error) {
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	return Read(conn)
}
