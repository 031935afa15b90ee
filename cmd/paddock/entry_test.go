package main

import (
	"os"
	"testing"
)

// The tests run their own binary as the command.
func TestMain(m *testing.M) {
	if os.Getenv("PADDOCK_TEST_MAIN") != "" {
		main()
		return
	}
	m.Run()
}
