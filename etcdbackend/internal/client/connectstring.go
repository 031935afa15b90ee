package client

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
	"github.com/paddock/paddock/internal/connectstring"
)

// DefaultRoot is the root of a connect string that names none.
const DefaultRoot = "/paddock"

var (
	syntax = connectstring.Syntax{Scheme: "etcd", DefaultPort: "2379"}
	// etcd's own tools write endpoints so.
	webScheme = regexp.MustCompile(`(?i)\bhttp(s?)://`)
)

// Parse reads a connect string, and reports whether it asks for TLS.
func Parse(connectString string) (s Settings, secure bool, err error) {
	for i, m := range webScheme.FindAllStringSubmatch(connectString, -1) {
		if i > 0 && secure != (m[1] != "") {
			return s, false, fmt.Errorf("%w: it mixes http:// and https://", coord.ErrInvalid)
		}
		secure = m[1] != ""
	}
	if s.Servers, s.Root, err = syntax.Parse(webScheme.ReplaceAllString(connectString, "")); err != nil {
		return s, false, err
	}
	if strings.Contains(s.Root+"/", "/"+layout.Folder+"/") {
		return s, false, fmt.Errorf("%w: the root must end before %s, which is where Paddock keeps its keys", coord.ErrInvalid, layout.Folder)
	}
	if s.Root == "" {
		s.Root = DefaultRoot
	}
	return s, secure, nil
}
