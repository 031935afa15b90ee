package tree

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
)

// An Identity is who a connection is under one scheme: digest, sasl or ip.
type Identity struct{ Scheme, ID string }

// Permits reports whether acl grants any of perms to a connection with the
// given identities.
func Permits(acl []coord.ACL, perms coord.Perm, identities []Identity) bool {
	for _, entry := range acl {
		if entry.Perms&perms == 0 {
			continue
		}
		if entry.Scheme == "world" || slices.ContainsFunc(identities, func(id Identity) bool { return id.matches(entry) }) {
			return true
		}
	}
	return false
}

func (id Identity) matches(entry coord.ACL) bool {
	if id.Scheme != "ip" || entry.Scheme != "ip" {
		return id == Identity{entry.Scheme, entry.ID}
	}
	addr, _ := netip.ParseAddr(id.ID) // No network contains the zero address.
	return network(entry.ID).Contains(addr)
}

// network parses the id of an ip entry, for which the server knows only IPv4.
func network(id string) netip.Prefix {
	if !strings.Contains(id, "/") {
		id += "/32"
	}
	if prefix, err := netip.ParsePrefix(id); err == nil && prefix.Addr().Is4() {
		return prefix
	}
	return netip.Prefix{}
}

// resolveACL checks a list, drops repeated entries and expands the auth scheme.
func resolveACL(acl []coord.ACL, identities []Identity) ([]coord.ACL, error) {
	if slices.Equal(acl, openACL) {
		return openACL, nil // Shared by nearly every node.
	}
	var resolved []coord.ACL
	seen := make(map[coord.ACL]bool, len(acl))
	for _, entry := range acl {
		switch {
		case seen[entry]:
		case valid(entry):
			resolved = append(resolved, entry)
		case entry.Scheme == "auth" && slices.ContainsFunc(identities, Identity.proven):
			for _, id := range identities {
				if id.proven() {
					resolved = append(resolved, coord.ACL{Perms: entry.Perms, Scheme: id.Scheme, ID: id.ID})
				}
			}
		default:
			return nil, coord.ErrInvalidACL
		}
		seen[entry] = true
	}
	if len(resolved) == 0 {
		return nil, coord.ErrInvalidACL
	}
	return resolved, nil
}

func (id Identity) proven() bool { return id.Scheme != "ip" }

var principal = regexp.MustCompile(`^([^@]*|[^/@]*(/[^/@]*)?@[^/@]*)$`)

func valid(entry coord.ACL) bool {
	switch entry.Scheme {
	case "world":
		return entry.ID == "anyone"
	case "digest": // Two fields as Java splits them, which drops empty ones at the end.
		return strings.Count(strings.TrimRight(entry.ID, ":"), ":") == 1
	case "sasl":
		return principal.MatchString(entry.ID)
	case "ip":
		return network(entry.ID).IsValid()
	}
	return false
}

// visibleACL hides the password hashes from anyone who may not administer the node.
func visibleACL(acl []coord.ACL, identities []Identity) []coord.ACL {
	visible := slices.Clone(acl)
	if Permits(acl, coord.PermAdmin, identities) {
		return visible
	}
	for i, entry := range visible {
		if entry.Scheme == "digest" {
			user, _, _ := strings.Cut(entry.ID, ":")
			visible[i].ID = user + ":x"
		}
	}
	return visible
}
