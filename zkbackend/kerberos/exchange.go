package kerberos

import (
	"errors"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/spnego"
)

// An exchange follows RFC 4752. The client sends its ticket. The server offers
// its layers of protection under the ticket's key, which proves that it could
// open the ticket, and the client takes none.
type exchange struct {
	*ticket
	steps int
}

const noProtection = 1

func (x *exchange) Next(challenge []byte) (response []byte, done bool, err error) {
	switch x.steps++; x.steps {
	case 1:
		response, err = x.present()
	case 2:
		response, err = x.choose(challenge)
	default:
		done = true
	}
	return response, done, err
}

func (x *exchange) present() ([]byte, error) {
	token, err := spnego.NewKRB5TokenAPREQ(&client.Client{Credentials: x.owner}, x.ticket.ticket, x.key, []int{gssapi.ContextFlagInteg}, nil)
	if err != nil {
		return nil, err
	}
	return token.Marshal()
}

func (x *exchange) choose(challenge []byte) ([]byte, error) {
	var offer gssapi.WrapToken
	if offer.Unmarshal(challenge, true) != nil {
		return nil, errors.New("the server's answer is not a GSSAPI token under an AES key")
	}
	// The library's error holds the right checksum.
	if ok, _ := offer.Verify(x.key, keyusage.GSSAPI_ACCEPTOR_SEAL); !ok {
		return nil, errors.New("the server did not prove that it holds the service's key")
	}
	if len(offer.Payload) == 0 || offer.Payload[0]&noProtection == 0 {
		return nil, errors.New("the server insists on SASL's own protection of requests")
	}
	choice, err := gssapi.NewInitiatorWrapToken([]byte{noProtection, 0, 0, 0}, x.key)
	if err != nil {
		return nil, err
	}
	return choice.Marshal()
}
