package project_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// blocks returns a page's fenced blocks in one language.
func blocks(page, language string) (found []string) {
	for _, m := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		found = append(found, m[1])
	}
	return found
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEverySnippetIsCompiled(t *testing.T) {
	var sources []string
	for _, source := range files(t, ".go") {
		sources = append(sources, squeeze(source))
	}
	for name, page := range files(t, ".md") {
		for _, snippet := range blocks(page, "go") {
			quoted := slices.ContainsFunc(sources, func(s string) bool { return strings.Contains(s, squeeze(snippet)) })
			assert.True(t, quoted, "%s has code that is in no Go file:\n%s", name, snippet)
		}
	}
}

func TestEveryLinkAndPackageExists(t *testing.T) {
	link, pkg := regexp.MustCompile(`\]\(([^):#]+)[)#]`), regexp.MustCompile(`\bgo (?:run|test|install) [^\n]*?(\./[a-z][\w/]*)`)
	for name, page := range files(t, ".md") {
		for _, m := range link.FindAllStringSubmatch(page, -1) {
			_, err := os.Stat(path.Join(root, path.Dir(name), m[1]))
			assert.NoError(t, err, name)
		}
		for _, m := range pkg.FindAllStringSubmatch(page, -1) {
			assert.DirExists(t, path.Join(root, m[1]), name)
		}
	}
}

func TestEveryTestThatIsNamedExists(t *testing.T) {
	var declared []string
	for _, source := range files(t, ".go") {
		for _, m := range regexp.MustCompile(`(?m)^func (\w+)\(`).FindAllStringSubmatch(source, -1) {
			declared = append(declared, m[1])
		}
	}
	for name, page := range files(t, ".md") {
		for _, m := range regexp.MustCompile("`((?:Test|Benchmark|Fuzz)[A-Z]\\w*)[`/]").FindAllStringSubmatch(page, -1) {
			assert.True(t, slices.Contains(declared, m[1]), "%s names %s", name, m[1])
		}
	}
}

// The README's own commands fetch the working tree, committed to a scratch repository.
func TestAnotherModuleRunsTheFirstTest(t *testing.T) {
	readme := files(t, ".md")["README.md"]
	checkout, user := t.TempDir(), t.TempDir()
	for _, extension := range []string{".go", ".mod", ".sum", ".html"} {
		for name, source := range files(t, extension) {
			require.NoError(t, os.MkdirAll(filepath.Join(checkout, path.Dir(name)), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(checkout, name), []byte(source), 0o600))
		}
	}
	require.NoError(t, os.WriteFile(filepath.Join(user, "first_test.go"), []byte(blocks(readme, "go")[0]), 0o600))

	shell := func(dir, script string, env ...string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return strings.TrimSpace(string(out))
	}
	shell(checkout, "git init -q; git add .; git -c user.name=test -c user.email= -c commit.gpgsign=false commit -qm test")
	// A module cache of its own keeps the scratch version out of the real one, which serves the dependencies.
	proxy := shell(root, `echo "file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"`)
	out := shell(user, blocks(readme, "sh")[1],
		"PADDOCK="+checkout, "GOMODCACHE="+t.TempDir(), "GOPROXY="+proxy, "GOSUMDB=off", "PADDOCK_RUNS=20",
		"GOFLAGS=-modcacherw -vet=off -gcflags=github.com/...=-N -ldflags=-w") // It is built to run once.
	require.Contains(t, out, "--- PASS: TestOneHolderAtATime")
}
