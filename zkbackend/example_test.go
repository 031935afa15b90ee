package zkbackend_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/zkbackend"
)

// The examples that need servers are compiled but not run.

func ExampleConnect() {
	ctx := context.Background()
	c, err := zkbackend.Connect(ctx, "zk1:2181,zk2:2181,zk3:2181/app")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	if _, err := c.Create(ctx, "/greeting", []byte("hello")); err != nil {
		log.Print(err)
	}
	data, _, err := c.Get(ctx, "/greeting")
	fmt.Println(string(data), err)
}

func ExampleConnect_secure() {
	ctx := context.Background()
	cert, err := tls.LoadX509KeyPair("client.pem", "client-key.pem")
	if err != nil {
		log.Fatal(err)
	}
	c, err := zkbackend.Connect(ctx, "zk1:2281,zk2:2281,zk3:2281/app",
		coord.WithTLS(&tls.Config{Certificates: []tls.Certificate{cert}}),
		coord.WithDigestAuth("app", os.Getenv("ZK_PASSWORD")),
		coord.WithDefaultACL(coord.AuthACL(coord.PermAll)),
		coord.WithSessionTimeout(15*time.Second),
		coord.WithLogger(slog.Default()),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
}

func ExampleScheme() {
	c, err := coord.Open(context.Background(), "zk://localhost:2181/app", zkbackend.Scheme)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
}

func ExampleConnect_badConnectString() {
	_, err := zkbackend.Connect(context.Background(), "zk1:2181,::1:2181")
	fmt.Println(err)
	// Output: connect string: invalid argument: server 2 may end in a port or in part of its IPv6 address; put the address in brackets, as in [::1]:2181
}

func ExampleConnect_persistentWatch() {
	ctx := context.Background()
	c, err := zkbackend.Connect(ctx, "zk1,zk2,zk3")
	if err != nil {
		log.Fatal(err)
	}
	r := c.Batch(ctx, coord.WatchTreeOp("/config"))[0]
	if r.Err != nil {
		log.Fatal(r.Err)
	}
	for event := range r.Watch { // until ctx or the session ends
		fmt.Println(event.Type, event.Path) // On EventRecheck, read everything again.
	}
}
