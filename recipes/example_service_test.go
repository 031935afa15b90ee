package recipes_test

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
)

func ExamplePartitioner() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()
	ctx, leave := context.WithCancel(ctx)
	defer leave()

	tenants := recipes.NewPartitioner(c, "/tenants")
	if err := tenants.SetShards(ctx, []string{"acme"}); err != nil {
		panic(err)
	}
	err = tenants.Run(ctx, "host-a:8080", func(ctx context.Context, shard string, _ *recipes.Lease) error {
		fmt.Println("serving", shard)
		leave()
		<-ctx.Done() // Real work goes on until here.
		return nil
	})
	fmt.Println(err)
	// Output:
	// serving acme
	// context canceled
}

func ExampleDiscovery() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	registry := recipes.NewDiscovery(c, "/services")
	me, err := registry.Register(ctx, recipes.Instance{Service: "billing", Address: "10.0.0.7", Port: 8080})
	if err != nil {
		panic(err)
	}
	billing, err := registry.Picker(ctx, "billing")
	if err != nil {
		panic(err)
	}
	defer billing.Close()
	instance, err := billing.Pick()
	fmt.Println(instance.Address, instance.Port, err)
	fmt.Println(me.Deregister(ctx))
	// Output:
	// 10.0.0.7 8080 <nil>
	// <nil>
}

func ExampleQueue_PutAt() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	reminders := recipes.NewQueue(c, "/reminders")
	if err := reminders.PutAt(ctx, []byte("renew"), 0, time.Now().Add(time.Hour)); err != nil {
		panic(err)
	}
	fmt.Println(reminders.Len(ctx))
	fmt.Println(reminders.TryTake(ctx))
	// Output:
	// 1 <nil>
	// <nil> take from queue "/reminders": no item to take
}

func ExampleQueue_WithMaxDeliveries() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	jobs := recipes.NewQueue(c, "/jobs").WithMaxDeliveries(2)
	if err := jobs.Put(ctx, []byte("always fails"), 0); err != nil {
		panic(err)
	}
	for claim, err := jobs.TryTake(ctx); err == nil; claim, err = jobs.TryTake(ctx) {
		fmt.Println("delivery", claim.Deliveries(), claim.Release(ctx))
	}
	letters, err := jobs.DeadLetters(ctx)
	if err != nil {
		panic(err)
	}
	fmt.Printf("set aside: %s\n", letters[0].Data)
	// Output:
	// delivery 1 <nil>
	// delivery 2 <nil>
	// set aside: always fails
}

func ExampleClaim_AckWith() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	jobs := recipes.NewQueue(c, "/jobs")
	if err := jobs.Put(ctx, []byte("report"), 0); err != nil {
		panic(err)
	}
	claim, err := jobs.Take(ctx)
	if err != nil {
		panic(err)
	}
	fmt.Println(claim.AckWith(ctx, coord.CreateOp("/report", []byte("done"))))
	// Output: <nil>
}

func ExampleTraced() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	c = recipes.Traced(c, recipes.Trace{
		Waited: func(_ context.Context, w recipes.Wait) { fmt.Println("waited for", w.Recipe, w.Path, w.Err) },
		Held:   func(_ context.Context, h recipes.Hold) { fmt.Printf("held, lost: %q\n", h.Lost) },
	})
	fmt.Println(recipes.NewMutex(c, "/lock").Run(ctx, func(context.Context, *recipes.Lease) error { return nil }))
	// Output:
	// waited for Mutex /lock <nil>
	// held, lost: ""
	// <nil>
}
