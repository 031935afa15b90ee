package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/zkbackend"
)

// An app holds the flags that every command has.
type app struct {
	root           *cobra.Command
	backend        string
	sessionTimeout time.Duration
	timeout        time.Duration
	json           bool
}

func newApp(root *cobra.Command) *app {
	a, flags := &app{root: root}, root.PersistentFlags()
	flags.StringVarP(&a.backend, "backend", "b", "", "`URL` of the tree: zk://HOSTS/ROOT or etcd://HOSTS/ROOT (default $PADDOCK_BACKEND)")
	flags.DurationVar(&a.sessionTimeout, "session-timeout", 10*time.Second, "session timeout to ask for")
	flags.DurationVar(&a.timeout, "timeout", 10*time.Second, "how long to wait for a server")
	access{cmd: root}.declare()
	return a
}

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

func (x access) get(name string) string {
	if f := x.cmd.PersistentFlags().Lookup(x.prefix + name); f != nil && f.Changed {
		return f.Value.String()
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
	if err != nil {
		return nil, fmt.Errorf("%s must be true or false", x.variable("tls"))
	} else if !on && ca+cert+key == "" {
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

func (a *app) options(x access) ([]coord.Option, error) {
	config, tlsErr := x.tls()
	user, password, userErr := x.login("")
	saslUser, saslPassword, saslErr := x.login("sasl-")
	opts := []coord.Option{coord.WithSessionTimeout(a.sessionTimeout), coord.WithMaxInFlight(100)}
	if config != nil {
		opts = append(opts, coord.WithTLS(config))
	}
	if user != "" {
		opts = append(opts, coord.WithDigestAuth(user, password))
	}
	if saslUser != "" {
		opts = append(opts, coord.WithSASL(coord.DigestMD5(saslUser, saslPassword)))
	}
	return opts, errors.Join(tlsErr, userErr, saslErr)
}

func (a *app) url() (string, error) {
	url := strings.TrimSpace(cmp.Or(a.backend, os.Getenv("PADDOCK_BACKEND")))
	if url == "" {
		return "", exit{statusUsage, errors.New("no backend: give --backend or set PADDOCK_BACKEND, as in zk://localhost:2181/app or etcd://localhost:2379/app")}
	}
	return url, nil
}

func (a *app) connect(ctx context.Context) (coord.Coordinator, error) {
	url, err := a.url()
	if err != nil {
		return nil, err
	}
	opts, err := a.options(access{cmd: a.root})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	return coord.Open(ctx, url, append(opts, zkbackend.Scheme, etcdbackend.Scheme, simbackend.Scheme)...)
}

// whileOnline returns a context that ends once c has had no server for the timeout.
func (a *app) whileOnline(parent context.Context, c coord.Coordinator) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		var timer *time.Timer
		for state := range c.States(ctx) {
			switch {
			case state.Online() && timer != nil:
				timer.Stop()
				timer = nil
			case !state.Online() && timer == nil:
				timer = time.AfterFunc(a.timeout, func() { cancel(fmt.Errorf("no server has answered for %v; the last was %s", a.timeout, state.Server)) })
			}
		}
	}()
	return ctx
}

// A task is a command's work on the path that is its first argument.
type task func(ctx context.Context, c coord.Coordinator, path string) error

// once runs a task that gives up when the servers are lost.
func (a *app) once(t task) func(*cobra.Command, []string) error {
	return a.lasting(func(ctx context.Context, c coord.Coordinator, path string) error {
		ctx = a.whileOnline(ctx, c)
		return explain(ctx, t(ctx, c, path))
	})
}

// lasting runs a task that waits for them.
func (a *app) lasting(t task) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		path, err := pathOf(args)
		if err != nil {
			return err
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		c, err := a.connect(ctx)
		if err != nil {
			return explain(ctx, err)
		}
		defer c.Close()
		return explain(ctx, t(ctx, c, path))
	}
}
