package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/connectstring"
)

// A place is a URL, taken apart.
type place struct {
	scheme, root, address string
	servers               []string
}

var webScheme = regexp.MustCompile(`(?i)\bhttps?://`)

func placeOf(url string) (p place, err error) {
	p.scheme, p.address, _ = strings.Cut(strings.TrimSpace(url), "://")
	switch p.scheme = strings.ToLower(p.scheme); p.scheme {
	case "zk":
		p.servers, p.root, err = connectstring.Syntax{Scheme: "zk", DefaultPort: "2181"}.Parse(p.address)
		p.root = cmp.Or(p.root, "/")
	case "etcd":
		p.servers, p.root, err = connectstring.Syntax{Scheme: "etcd", DefaultPort: "2379"}.Parse(webScheme.ReplaceAllString(p.address, ""))
		p.root = cmp.Or(p.root, "/paddock")
	default:
		err = errors.New("it must start with zk:// or etcd://")
	}
	for i, server := range p.servers {
		host, zone, _ := strings.Cut(server, "%") // An interface's name keeps its case.
		p.servers[i] = strings.TrimSuffix(strings.ToLower(host)+"%"+zone, "%")
	}
	slices.Sort(p.servers)
	if err != nil {
		return p, exit{statusUsage, inFlags(fmt.Errorf("the URL: %w", err))}
	}
	return p, nil
}

// String is the same however the URL was written.
func (p place) String() string { return p.scheme + "://" + strings.Join(p.servers, ",") + p.root }
