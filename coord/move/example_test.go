package move_test

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/move"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
)

func ExampleMove() {
	ctx, password := context.Background(), rand.Text()
	ensemble := must(simbackend.New())
	defer ensemble.Close()
	app := must(ensemble.Connect(ctx, coord.WithNamespace("/old")))
	must(recipes.NewCounter(app, "/orders").Next(ctx))

	// The mover has an identity that no other client has.
	c := must(ensemble.Connect(ctx, coord.WithDigestAuth("mover", password)))
	key := coord.DigestACL(0, "mover", password)
	from, to := move.ZooKeeper("old", c, "/old", key), move.ZooKeeper("new", c, "/new", key)
	report, err := move.Move(ctx, from, to, move.Options{})
	fmt.Println(report.Nodes, err)
	fmt.Println(move.Closed(ctx, app))
	// Output:
	// 2 <nil>
	// true <nil>
}
