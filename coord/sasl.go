package coord

import "context"

// A Mechanism proves a client's identity through SASL. [DigestMD5] is one, and
// the module zkbackend/kerberos has another. It may be shared by many clients.
type Mechanism interface {
	// Start begins the proof to one server, given as host:port. An error that
	// trying again will not mend must wrap [ErrAuthFailed].
	Start(ctx context.Context, server string) (Exchange, error)

	// Identity is the id that servers grant in the scheme "sasl". Where their
	// settings can shorten it, it is the longest form.
	Identity() string
}

// An Exchange is one connection's run of a [Mechanism].
type Exchange interface {
	// Next answers the server's challenge, which is nil on the first call and
	// whenever the server sent none. Once done, there is no response to send.
	//
	// A server that grants no identity may still report success, so an exchange
	// must fail unless the server has proved that it accepted the client. No
	// error may hold a secret.
	Next(challenge []byte) (response []byte, done bool, err error)
}

// WithSASL authenticates every connection with m before any request. If the
// servers do not accept it, calls fail with [ErrAuthFailed]. The simulator
// grants m's identity without asking for proof.
func WithSASL(m Mechanism) Option { return func(c *Config) { c.SASL = m } }

// SASLACL grants perms to clients that connect [WithSASL] as identity.
func SASLACL(perms Perm, identity string) ACL { return ACL{Perms: perms, Scheme: "sasl", ID: identity} }
