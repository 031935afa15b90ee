package project_test

import (
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	etcd      = "go.etcd.io/etcd/"
	porcupine = "github.com/anishathalye/porcupine"
	rapid     = "pgregory.net/rapid"
	zk        = "github.com/go-zookeeper/zk"
)

// mayImport lists what each package may import besides the standard library and
// the internal packages within its reach, which follow their parent's rule.
// One in the top-level internal has a rule of its own, and is open to any package
// whose rule covers that one. A name that ends in a slash is a prefix.
// Only those that list "testing" stay out of production binaries.
var mayImport = map[string][]string{
	"coord":                {},
	"coord/fault":          {"coord"},
	"coord/driver":         {"coord"},
	"coord/coordtest":      {"coord", "coord/fault", "github.com/stretchr/testify/require", "testing"},
	"coord/move":           {"coord"},
	"coord/otelcoord":      {"coord", "recipes", "go.opentelemetry.io/otel", "go.opentelemetry.io/otel/"},
	"cmd/paddock":          {"coord", "coord/move", "recipes", "zkbackend", "simbackend", "etcdbackend", "github.com/spf13/cobra", "golang.org/x/"},
	"recipes":              {"coord"},
	"linearizability":      {"coord", porcupine},
	"zkbackend":            {"coord", "coord/driver", zk},
	"zkbackend/zktest":     {"coord", "coord/fault", "coord/coordtest", "zkbackend", "testing"},
	"zkbackend/kerberos":   {"coord", "github.com/jcmturner/gokrb5/v8/"},
	"simbackend":           {"coord", "coord/fault", "coord/driver"},
	"simbackend/zkwire":    {"coord", "coord/fault", "simbackend"},
	"simbackend/cmd/zksim": {"coord", "coord/fault", "simbackend", "simbackend/zkwire"},
	"simbackend/cmd/simgo": {},
	"simbackend/simtest":   {"coord", "coord/fault", "coord/driver", "internal/fifo", "internal/renewal", "simbackend", "simbackend/zkwire", "linearizability", rapid, "testing"},

	"etcdbackend":          {"coord", "coord/driver", etcd, "google.golang.org/grpc", "google.golang.org/grpc/", "go.uber.org/zap", "github.com/coreos/go-semver/semver"},
	"etcdbackend/etcdtest": {"coord", "coord/driver", "coord/fault", "coord/coordtest", etcd, "go.uber.org/zap", "testing"},

	"coord/otelcoord/example": {"coord", "coord/otelcoord", "recipes", "zkbackend", "simbackend", "go.opentelemetry.io/otel", "go.opentelemetry.io/otel/", "github.com/prometheus/client_golang/"},

	"internal/connectstring": {"coord"},
	"internal/offsets":       {"coord"},
	"internal/renewal":       {"coord"},
	"internal/branch":        {},
	"internal/fifo":          {},
	"internal/measure":       {"testing"},
	"internal/soak":          {"coord", "coord/fault", "coord/coordtest", "recipes", "github.com/stretchr/testify/require", "testing"},
	"internal/directory":     {},
	"internal/proc":          {},
	"internal/transcript":    {},
	"internal/recipetest":    {"coord", "coord/fault", "coord/coordtest", "recipes", "linearizability", "simbackend", "simbackend/simtest", rapid, "github.com/stretchr/testify/require", "testing"},
	"internal/rig":           {"coord", "coord/fault", "testing"},
	"internal/zkproto":       {"coord"},
	"internal/differential":  {"coord", "coord/fault", "coord/coordtest", "simbackend", "github.com/stretchr/testify/require", rapid, "testing"},
}

func allows(rule []string, imported string) bool {
	return slices.ContainsFunc(rule, func(name string) bool {
		return name == imported || strings.HasSuffix(name, "/") && strings.HasPrefix(imported, name)
	})
}

func TestImports(t *testing.T) {
	for name, source := range files(t, ".go") {
		if strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "examples/") || strings.Contains(name, "/testdata/") {
			continue
		}
		owner, _, _ := strings.Cut(path.Dir(name), "/internal/")
		allowed, known := mayImport[owner]
		require.True(t, known, "%s has no rule", owner)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		require.NoError(t, err)
		for _, spec := range file.Imports {
			imported, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module+"/")
			first, _, _ := strings.Cut(imported, "/")
			switch {
			case own && first == "internal":
				for _, indirect := range mayImport[imported] {
					assert.True(t, allows(allowed, indirect), "%s imports %s, which may import %s", name, imported, indirect)
				}
			case own && strings.Contains(imported, "/internal/"):
			case first == "testing":
				assert.Contains(t, allowed, first, "%s imports %s", name, imported)
			case own || strings.Contains(first, "."):
				assert.True(t, allows(allowed, imported), "%s imports %s", name, imported)
			}
		}
	}
}
