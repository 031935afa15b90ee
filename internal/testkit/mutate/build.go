package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const module = "github.com/paddock/paddock"

var (
	mutated = regexp.MustCompile(`^` + module + `/(internal/client|internal/kvtree|recipes|recipes/internal/\w+)$`)
	// outsideSimulation matches the files for real time and real stores, which the simulator replaces,
	// and the simulator's own check of a store.
	outsideSimulation = regexp.MustCompile(`^(real|realtime|suspension_\w+|check)\.go$`)
)

// noShrinking replaces the shrinker, since it is enough to know that a search has failed.
const noShrinking = `package shrink
import ("` + module + `/simbackend/simtest/internal/play"; "` + module + `/simbackend/simtest/internal/run")
func Shrink(_ *play.Player, found *run.Outcome) *run.Outcome { panic("broken check: " + found.Failure.Check) }`

// A listing is a package, as go list describes it.
type listing struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
}

func goCommand(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Stderr = os.Stderr
	return cmd.Output()
}

// writeOverlay rewrites the source into dir, and returns the path of its overlay and every mutation.
func writeOverlay(dir string) (path string, all []mutation, err error) {
	out, err := goCommand("list", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles", "./recipes", "./internal/kvtree")
	if err != nil {
		return "", nil, err
	}
	exports, replace := map[string]string{}, map[string]string{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); { // A package comes after its imports.
		var p listing
		if err := decoder.Decode(&p); err != nil {
			return "", nil, err
		}
		if exports[p.ImportPath] = p.Export; !mutated.MatchString(p.ImportPath) {
			continue
		}
		sources, err := rewritePackage(p, exports, &all)
		if err != nil {
			return "", nil, err
		}
		for original, source := range sources {
			replace[original] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
			if err := os.WriteFile(replace[original], []byte(source), 0o600); err != nil {
				return "", nil, err
			}
		}
	}
	shrinker, err := filepath.Abs("simbackend/simtest/internal/shrink/shrink.go")
	if err != nil {
		return "", nil, err
	}
	replace[shrinker] = filepath.Join(dir, "shrink.go")
	if err := os.WriteFile(replace[shrinker], []byte(noShrinking), 0o600); err != nil {
		return "", nil, err
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err != nil {
		return "", nil, err
	}
	path = filepath.Join(dir, "overlay.json")
	return path, all, os.WriteFile(path, overlay, 0o600)
}

// rewritePackage adds a package's mutations to all, and returns its new source by path.
func rewritePackage(p listing, exports map[string]string, all *[]mutation) (map[string]string, error) {
	fset, sources := token.NewFileSet(), map[string]string{}
	var files []*ast.File
	for _, name := range p.GoFiles {
		path := filepath.Join(p.Dir, name)
		source, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		f, err := parser.ParseFile(fset, path, source, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files, sources[path] = append(files, f), string(source)
	}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	config := types.Config{Importer: importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}
	if _, err := config.Check(p.ImportPath, fset, files, info); err != nil {
		return nil, err
	}
	for i, f := range files {
		if file := fset.File(f.Pos()); !outsideSimulation.MatchString(p.GoFiles[i]) {
			name := strings.TrimPrefix(p.ImportPath, module+"/") + "/" + p.GoFiles[i]
			r := &rewriter{name: name, source: sources[file.Name()], file: file, info: info, all: all}
			sources[file.Name()] = r.rewrite(f)
		}
	}
	return sources, nil
}
