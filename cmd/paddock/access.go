package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// An access is the TLS settings and credentials for one backend, from flags or else variables.
type access struct {
	cmd    *cobra.Command
	prefix string
}

var accessFlags = [][2]string{
	{"tls-ca", "PEM `file` of the authorities to trust"},
	{"tls-cert", "PEM `file` of the client's certificate"},
	{"tls-key", "PEM `file` of its key"},
	{"user", "`name` for ZooKeeper's digest scheme, or of an etcd user"},
	{"password-file", "`file` with that user's password"},
	{"sasl-user", "`name` for SASL DIGEST-MD5, on ZooKeeper"},
	{"sasl-password-file", "`file` with that user's password"},
}

func (x access) declare() {
	x.cmd.PersistentFlags().Bool(x.prefix+"tls", false, "connect over TLS, which the other TLS flags imply")
	for _, f := range accessFlags {
		x.cmd.PersistentFlags().String(x.prefix+f[0], "", f[1])
	}
}

func (x access) variable(name string) string {
	return "PADDOCK_" + strings.ToUpper(strings.ReplaceAll(x.prefix+name, "-", "_"))
}

func (x access) flagged(name string) bool { return x.cmd.PersistentFlags().Changed(x.prefix + name) }

func (x access) get(name string) string {
	if x.flagged(name) {
		return x.cmd.PersistentFlags().Lookup(x.prefix + name).Value.String()
	}
	return os.Getenv(x.variable(name))
}

func (x access) given() bool {
	all := x.get("tls") + x.get("password") + x.get("sasl-password")
	for _, f := range accessFlags {
		all += x.get(f[0])
	}
	return all != ""
}

// byteOrderMark starts the files that some editors save.
const byteOrderMark = "\ufeff"

// login returns a user and its password, if there is one. kind is "" or "sasl-".
func (x access) login(kind string) (user, password string, err error) {
	user, password = x.get(kind+"user"), x.get(kind+"password")
	if name := x.get(kind + "password-file"); name != "" {
		data, err := readFile(name)
		if err != nil {
			return "", "", err
		}
		password = strings.TrimPrefix(string(data), byteOrderMark)
	}
	user, password = strings.TrimSpace(user), strings.TrimRight(password, "\r\n")
	switch flag := "--" + x.prefix + kind; {
	case user != "" && password == "":
		err = fmt.Errorf("%suser needs a password, from %spassword-file or %s", flag, flag, x.variable(kind+"password"))
	case user == "" && password != "":
		err = fmt.Errorf("there is a password, but neither %suser nor %s", flag, x.variable(kind+"user"))
	}
	return user, password, err
}

func readFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return readAll(f, name)
}

// readAll takes no more than a node can hold.
func readAll(r io.Reader, name string) ([]byte, error) {
	const most = 1 << 20
	data, err := io.ReadAll(io.LimitReader(r, most+1))
	if len(data) > most {
		return nil, fmt.Errorf("%s is too large: the limit is 1 MiB", name)
	}
	return data, err
}

func (x access) tls() (*tls.Config, error) {
	ca, cert, key := x.get("tls-ca"), x.get("tls-cert"), x.get("tls-key")
	on, err := strconv.ParseBool(cmp.Or(x.get("tls"), "false"))
	switch off := !on && x.flagged("tls"); { // The flag outranks the variables.
	case err != nil:
		return nil, fmt.Errorf("%s must be true or false", x.variable("tls"))
	case off && (x.flagged("tls-ca") || x.flagged("tls-cert") || x.flagged("tls-key")):
		return nil, fmt.Errorf("--%stls=false contradicts the other TLS flags", x.prefix)
	case off, !on && ca+cert+key == "":
		return nil, nil
	}
	config := &tls.Config{}
	if ca != "" {
		pem, err := readFile(ca)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", ca)
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cmp.Or(cert, key), cmp.Or(key, cert)) // One file may hold both.
		if err != nil {
			return nil, fmt.Errorf("the client's certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
