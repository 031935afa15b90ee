package kerberos_test

import (
	"context"
	"log"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/zkbackend"
	"github.com/paddock/paddock/zkbackend/kerberos"
)

func ExampleKeytab() {
	ctx := context.Background()
	login, err := kerberos.Keytab("app@EXAMPLE.COM", "/etc/app.keytab") // or kerberos.TicketCache("")
	if err != nil {
		log.Fatal(err)
	}
	c, err := zkbackend.Connect(ctx, "zk1.example.com,zk2.example.com", coord.WithSASL(login))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
}
