package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
)

func ExampleMutex() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	mutex := recipes.NewMutex(c, "/locks/report")
	lease, err := mutex.Lock(ctx)
	if err != nil {
		panic(err)
	}
	_, err = mutex.TryLock(ctx)
	fmt.Println("locked:", errors.Is(err, recipes.ErrLocked))
	fmt.Println("held to the end:", lease.Release(ctx) == nil)
	// Output:
	// locked: true
	// held to the end: true
}

func ExampleLease_Guard() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()
	lease, err := recipes.NewMutex(c, "/locks/report").Lock(ctx)
	if err != nil {
		panic(err)
	}

	_, err = c.Multi(lease.Context(), lease.Guard(), coord.CreateOp("/report", nil))
	fmt.Println("while held:", err)

	if err := lease.Release(ctx); err != nil {
		panic(err)
	}
	_, err = c.Multi(ctx, lease.Guard(), coord.DeleteOp("/report", coord.AnyVersion))
	fmt.Println("refused afterwards:", errors.Is(err, coord.ErrNoNode))
	// Output:
	// while held: <nil>
	// refused afterwards: true
}

func ExampleRWMutex() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	schema := recipes.NewRWMutex(c, "/locks/schema")
	for range 2 {
		_, err := schema.RLock(ctx)
		fmt.Println("reader:", err)
	}
	_, err = schema.TryLock(ctx)
	fmt.Println("writer:", err)
	// Output:
	// reader: <nil>
	// reader: <nil>
	// writer: lock "/locks/schema": held or awaited by another
}

func ExampleSemaphore() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	restarts := recipes.NewSemaphore(c, "/restarts", 2)
	for range 3 {
		_, err := restarts.TryAcquire(ctx)
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// <nil>
	// acquire "/restarts": held or awaited by another
}

func ExampleElection() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	election := recipes.NewElection(c, "/scheduler", "host-a:8080")
	err = election.Run(ctx, func(ctx context.Context, _ *recipes.Lease) error {
		leader, err := election.Leader(ctx)
		fmt.Println("led by", leader.ID)
		return err
	})
	fmt.Println("resigned:", err)
	// Output:
	// led by host-a:8080
	// resigned: <nil>
}

func ExampleElection_Observe() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()
	if _, err := recipes.NewElection(c, "/scheduler", "a").Campaign(ctx); err != nil {
		panic(err)
	}

	for leader, err := range recipes.NewElection(c, "/scheduler", "").Observe(ctx) {
		if err != nil {
			panic(err)
		}
		if leader.Path != "" {
			fmt.Println("led by", leader.ID)
			break
		}
	}
	// Output: led by a
}

func ExampleHeartbeatLatch() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	latch := recipes.NewHeartbeatLatch(c, "/compactor", "a", time.Minute)
	err = latch.Run(ctx, func(_ context.Context, lease *recipes.Lease) error {
		for _, table := range []string{"users", "orders"} {
			if err := latch.Beat(lease); err != nil {
				return err
			}
			fmt.Println("compacting", table)
		}
		return nil
	})
	fmt.Println("resigned:", err)
	// Output:
	// compacting users
	// compacting orders
	// resigned: <nil>
}

func ExampleCreateAll() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	fmt.Println(recipes.CreateAll(ctx, c, "/app/jobs/job-", []byte("backup"), coord.Sequential))
	// Output: /app/jobs/job-0000000000 <nil>
}

func ExampleSetAll() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	for _, level := range []string{"info", "debug"} {
		if err := recipes.SetAll(ctx, c, "/app/config/level", []byte(level)); err != nil {
			panic(err)
		}
	}
	level, _, err := c.Get(ctx, "/app/config/level")
	fmt.Println(string(level), err)
	// Output: debug <nil>
}

func ExampleDeleteAll() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()
	if err := recipes.SetAll(ctx, c, "/app/config/level", nil); err != nil {
		panic(err)
	}

	if err := recipes.DeleteAll(ctx, c, "/app"); err != nil {
		panic(err)
	}
	found, _, err := c.Exists(ctx, "/app")
	fmt.Println(found, err)
	// Output: false <nil>
}

func ExampleMultiMutex() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	accounts := recipes.NewMultiMutex(c, []string{"/accounts/bob", "/accounts/alice"})
	err = accounts.Run(ctx, func(ctx context.Context, lease *recipes.Lease) error {
		_, err := c.Multi(ctx, append(lease.Guards(), coord.CreateOp("/transfer", nil))...)
		return err
	})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleRWMutex_Downgrade() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	schema := recipes.NewRWMutex(c, "/locks/schema")
	write, err := schema.Lock(ctx)
	if err != nil {
		panic(err)
	}
	defer write.Release(ctx)
	read, err := schema.Downgrade(ctx, write)
	if err != nil {
		panic(err)
	}
	fmt.Println("writing:", write.Context().Err() == nil, "reading:", read.Context().Err() == nil)
	fmt.Println(read.Release(ctx))
	// Output:
	// writing: false reading: true
	// <nil>
}

func ExampleValue_WithGuard() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "sim://", simbackend.Scheme)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	lease, err := recipes.NewElection(c, "/scheduler", "a").Campaign(ctx)
	if err != nil {
		panic(err)
	}
	plan := recipes.NewValue(c, "/plan").WithGuard(lease.Guard())
	fmt.Println(lease.Release(ctx))
	_, err = plan.CompareAndSet(ctx, 0, []byte("too late"))
	fmt.Println(errors.Is(err, recipes.ErrLeaseLost))
	// Output:
	// <nil>
	// true
}
