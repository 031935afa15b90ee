package zktest

import (
	"crypto/rand"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/zkbackend/internal/zkproc"
)

// WithSASLUser has the servers accept [coord.DigestMD5] for this user. It may be repeated.
func WithSASLUser(user, password string) Option {
	return func(s *settings) { s.sasl.users[user] = password }
}

// WithKerberos has the servers accept Kerberos, as a principal such as
// "zookeeper/127.0.0.1@EXAMPLE.TEST". The other arguments are the paths of its
// keytab and of a krb5.conf. The KDC is the caller's to run.
func WithKerberos(principal, keytab, krb5Conf string) Option {
	return func(s *settings) { s.sasl.kerberos = &kerberos{principal, keytab, krb5Conf} }
}

// WithRequiredSASL has the servers turn away clients that do not authenticate.
// With [WithKerberos], fault.Expire then fails: the cluster has no ticket to send it with.
func WithRequiredSASL() Option { return func(s *settings) { s.sasl.required = true } }

type sasl struct {
	users    map[string]string
	kerberos *kerberos
	required bool
}

type kerberos struct{ principal, keytab, krb5Conf string }

// The cluster needs a user of its own to end sessions.
const ownUser = "zktest-cluster"

var (
	ownPassword = rand.Text()
	userSyntax  = regexp.MustCompile(`^[\w.-]+$`)
)

func (s sasl) problem() string {
	switch {
	case s.kerberos != nil && len(s.users) > 0:
		return "a server has one SASL mechanism: pass WithSASLUser or WithKerberos, and not both"
	case s.required && s.kerberos == nil && len(s.users) == 0:
		return "WithRequiredSASL needs WithSASLUser or WithKerberos"
	}
	for _, user := range slices.Sorted(maps.Keys(s.users)) {
		if !userSyntax.MatchString(user) {
			return fmt.Sprintf("SASLUser %q must be letters, digits, dots, hyphens and underscores", user)
		}
		if password := s.users[user]; strings.Contains(password, "${") || strings.ContainsFunc(password, unicode.IsControl) {
			return fmt.Sprintf("SASLUser %q has a password with ${ or a control character, which a JAAS file cannot hold", user)
		}
	}
	return ""
}

// own returns the cluster's own credentials, if it needs and has any.
func (s sasl) own() coord.Mechanism {
	if !s.required || s.kerberos != nil {
		return nil
	}
	return coord.DigestMD5(ownUser, ownPassword)
}

func (s sasl) configure(spec *zkproc.Spec) error {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	var login string
	switch k := s.kerberos; {
	case k != nil:
		keytab, err := filepath.Abs(k.keytab)
		if err != nil {
			return err
		}
		if spec.System["java.security.krb5.conf"], err = filepath.Abs(k.krb5Conf); err != nil {
			return err
		}
		login = fmt.Sprintf(`com.sun.security.auth.module.Krb5LoginModule required isInitiator=false storeKey=true useKeyTab=true keyTab="%s" principal="%s"`,
			quote(keytab), quote(k.principal))
	case len(s.users) > 0:
		login = fmt.Sprintf(`org.apache.zookeeper.server.auth.DigestLoginModule required user_%s="%s"`, ownUser, ownPassword)
		for user, password := range s.users {
			login += fmt.Sprintf(` user_%s="%s"`, user, quote(password))
		}
		spec.System["zookeeper.fips-mode"] = "false" // It rules DIGEST-MD5 out.
	default:
		return nil
	}
	spec.Files["jaas.conf"] = []byte("Server { " + login + "; };\n")
	spec.System["java.security.auth.login.config"] = "jaas.conf"
	spec.Config["authProvider.sasl"] = "org.apache.zookeeper.server.auth.SASLAuthenticationProvider"
	if s.required {
		spec.System["zookeeper.sessionRequireClientSASLAuth"] = "true"
	}
	return nil
}
