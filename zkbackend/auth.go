package zkbackend

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/zkproto"
	"github.com/paddock/paddock/zkbackend/internal/wire"
)

// authenticate proves who the client is, which belongs to the connection, and
// returns once the server has shown that it will take requests.
func (c *conn) authenticate(exchange coord.Exchange) error {
	if exchange != nil {
		if err := c.runSASL(exchange); err != nil {
			return err
		}
	}
	for _, cred := range c.cfg.Credentials {
		c.pipe.SendFrame(wire.Frame{
			Opcode: zkproto.OpAuth,
			Body: func(e *zkproto.Encoder) {
				e.Int32(0) // a type, which means nothing
				e.Text("digest")
				e.Text(cred.User + ":" + cred.Password())
			},
			Answer: func(code zkproto.Code, _ *zkproto.Decoder) error {
				if code != zkproto.CodeOK {
					return fmt.Errorf("%w: the server refused the digest credentials, with code %d", coord.ErrAuthFailed, code)
				}
				return nil
			},
		})
	}
	// A server that demands more grants the session all the same, and hangs up
	// at the first request. That must not be a caller's write.
	return c.readOffsets()
}

func mustSucceed(code zkproto.Code, _ *zkproto.Decoder) error {
	if code != zkproto.CodeOK {
		return codeError(code)
	}
	return nil
}

func (c *conn) startSASL(ctx context.Context) (coord.Exchange, error) {
	if c.cfg.SASL == nil {
		return nil, nil
	}
	exchange, err := c.cfg.SASL.Start(ctx, c.server.Name)
	if err != nil {
		return nil, fmt.Errorf("SASL: %w", err)
	}
	return exchange, nil
}

// runSASL takes one round at a time: the server answers outside its queue.
func (c *conn) runSASL(exchange coord.Exchange) error {
	const mostRounds = 16
	var challenge []byte
	for round := range mostRounds {
		response, done, err := exchange.Next(challenge)
		switch {
		case err != nil && round > 0 && challenge == nil:
			return c.saslFailed(errNoIdentity)
		case err != nil:
			return c.saslFailed(err)
		case done:
			return nil
		}
		err = c.pipe.Exchange(wire.Frame{
			Opcode: zkproto.OpSASL,
			Body:   func(e *zkproto.Encoder) { e.Text(string(response)) }, // never null
			Answer: func(code zkproto.Code, d *zkproto.Decoder) error {
				switch challenge = d.Bytes(); {
				case code == zkproto.CodeAuthFailed || code == zkproto.CodeAuthRequired:
					return c.saslFailed(errRejected)
				case code == zkproto.CodeUnimplemented:
					return c.saslFailed(errors.New("the server has no SASL"))
				case code == zkproto.CodeOK && d.Bad():
					code = wire.CodeMalformed
				}
				return mustSucceed(code, d)
			},
		})
		if err != nil {
			return err
		}
	}
	return c.saslFailed(errors.New("the exchange does not end"))
}

var (
	errRejected   = errors.New("the server rejected the credentials, or expects another mechanism")
	errNoIdentity = errors.New("the server granted no identity: it has no SASL configured, or rejected the credentials under allowSaslFailedClients")
)

func (c *conn) saslFailed(why error) error {
	return fmt.Errorf("%w: SASL as %q: %w", coord.ErrAuthFailed, c.cfg.SASL.Identity(), why)
}
