package coord

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// DigestMD5 is the SASL mechanism of servers whose JAAS file lists users and
// passwords (RFC 2831). It does not send the password, but it protects nothing
// that follows, and an eavesdropper can try guesses: use it over TLS.
func DigestMD5(user, password string) Mechanism {
	return &digestMD5{Credential{User: user, Password: func() string { return password }}}
}

type digestMD5 struct{ Credential }

func (m *digestMD5) Identity() string { return m.User }

func (m *digestMD5) Start(context.Context, string) (Exchange, error) {
	// Every ZooKeeper server goes by this name.
	return &digestExchange{Credential: m.Credential, uri: "zookeeper/zk-sasl-md5", cnonce: rand.Text()}, nil
}

type digestExchange struct {
	Credential
	uri, cnonce string
	steps       int
	proof       string // what only a server that knows the password can answer
}

func (x *digestExchange) Next(challenge []byte) (response []byte, done bool, err error) {
	fields := digestFields(string(challenge))
	switch x.steps++; x.steps {
	case 1:
		return nil, false, nil // The server speaks first.
	case 2:
		if fields["nonce"] == "" {
			return nil, false, errors.New("the server's challenge is not DIGEST-MD5")
		}
		return x.respond(fields), false, nil
	}
	if x.proof == "" || subtle.ConstantTimeCompare([]byte(fields["rspauth"]), []byte(x.proof)) != 1 {
		return nil, false, errors.New("the server did not prove that it knows the password")
	}
	return nil, true, nil
}

func (x *digestExchange) respond(challenge map[string]string) []byte {
	realm, nonce := challenge["realm"], challenge["nonce"]
	secret := md5.Sum([]byte(latin1(x.User) + ":" + latin1(realm) + ":" + latin1(x.Password())))
	key := md5.Sum(fmt.Appendf(secret[:], ":%s:%s", nonce, x.cnonce))
	digest := func(method string) string {
		request := md5.Sum([]byte(method + ":" + x.uri))
		return fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, "%x:%s:00000001:%s:auth:%x", key, nonce, x.cnonce, request)))
	}
	x.proof = digest("")
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	return fmt.Appendf(nil, `charset=utf-8,username="%s",realm="%s",nonce="%s",nc=00000001,cnonce="%s",digest-uri="%s",response=%s,qop=auth`,
		quote(x.User), quote(realm), quote(nonce), x.cnonce, x.uri, digest("AUTHENTICATE"))
}

var (
	digestField  = regexp.MustCompile(`([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^,\s]*))`)
	digestEscape = regexp.MustCompile(`\\(.)`)
)

// digestFields reads name=value and name="value" between commas.
func digestFields(challenge string) map[string]string {
	fields := map[string]string{}
	for _, m := range digestField.FindAllStringSubmatch(challenge, -1) {
		fields[strings.ToLower(m[1])] = digestEscape.ReplaceAllString(m[2], "$1") + m[3]
	}
	return fields
}

// latin1 is how s is hashed: in ISO 8859-1 if that can hold it, or else in UTF-8.
func latin1(s string) string {
	var b []byte
	for _, r := range s {
		if r > unicode.MaxLatin1 {
			return s
		}
		b = append(b, byte(r))
	}
	return string(b)
}
