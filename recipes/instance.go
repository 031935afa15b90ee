package recipes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/paddock/paddock/coord"
)

// An Instance is one process of a service in a [Discovery].
type Instance struct {
	Service string
	// ID is unique within the service. Register makes one up if it is empty.
	ID      string
	Address string
	// Port and TLSPort are 0 if there is none.
	Port, TLSPort int
	// URISpec is Curator's template for a URI, such as "{scheme}://{address}:{port}".
	URISpec string
	// Payload is any JSON, or nil, and is stored without the spaces between its
	// tokens. For Curator to read an object as a class of its own, the object needs
	// a field "@class" with that class's name.
	Payload json.RawMessage
	// Disabled keeps the instance listed, but from being picked.
	Disabled bool
	// Registered is set by Register if it is zero, and kept to the millisecond.
	Registered time.Time
}

// curatorInstance is Curator's ServiceInstance, as its default serializer writes it.
type curatorInstance struct {
	Name        string          `json:"name"`
	ID          string          `json:"id"`
	Address     string          `json:"address"`
	Port        *int            `json:"port"`
	SSLPort     *int            `json:"sslPort"`
	Payload     json.RawMessage `json:"payload"`
	Registered  int64           `json:"registrationTimeUTC"`
	ServiceType string          `json:"serviceType"`
	URISpec     *uriSpec        `json:"uriSpec"`
	// Enabled is left out unless it is false, since old Curators fail on it.
	Enabled *bool `json:"enabled,omitempty"`
}

type uriSpec struct {
	Parts []uriPart `json:"parts"`
}

type uriPart struct {
	Value    string `json:"value"`
	Variable bool   `json:"variable"`
}

var uriParts = regexp.MustCompile(`\{([^{}]*)\}|[^{]+|\{`)

func (i Instance) encode() ([]byte, error) {
	if err := cmp.Or(validateName("service", i.Service), validateName("id", i.ID)); err != nil {
		return nil, err
	}
	if min(i.Port, i.TLSPort) < 0 || max(i.Port, i.TLSPort) > math.MaxUint16 {
		return nil, fmt.Errorf("%w: the ports are %d and %d, and must be from 0 to 65535", coord.ErrInvalid, i.Port, i.TLSPort)
	}
	if text := i.Address + " " + i.URISpec + " " + string(i.Payload); !utf8.ValidString(text) {
		return nil, fmt.Errorf("%w: the address, the URI spec and the payload must be UTF-8", coord.ErrInvalid)
	}
	c := curatorInstance{Name: i.Service, ID: i.ID, Address: i.Address, Registered: i.Registered.UnixMilli(), ServiceType: "DYNAMIC"}
	if i.Port != 0 {
		c.Port = &i.Port
	}
	if i.TLSPort != 0 {
		c.SSLPort = &i.TLSPort
	}
	if len(i.Payload) > 0 {
		c.Payload = i.Payload
	}
	if i.Disabled {
		c.Enabled = new(bool)
	}
	for _, m := range uriParts.FindAllStringSubmatch(i.URISpec, -1) {
		c.URISpec = cmp.Or(c.URISpec, &uriSpec{})
		c.URISpec.Parts = append(c.URISpec.Parts, uriPart{cmp.Or(m[1], m[0]), m[1] != ""})
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // A payload's text comes back as it was given.
	if err := encoder.Encode(c); err != nil {
		return nil, fmt.Errorf("%w: the payload is not JSON: %w", coord.ErrInvalid, err)
	}
	return bytes.TrimSpace(data.Bytes()), nil
}

// decodeInstance reports false for data that is no instance.
func decodeInstance(data []byte) (Instance, bool) {
	var c curatorInstance
	if json.Unmarshal(data, &c) != nil || c.Name == "" || c.ID == "" {
		return Instance{}, false
	}
	i := Instance{
		Service: c.Name, ID: c.ID, Address: c.Address, Port: *cmp.Or(c.Port, new(int)), TLSPort: *cmp.Or(c.SSLPort, new(int)),
		Disabled: c.Enabled != nil && !*c.Enabled, Registered: time.UnixMilli(c.Registered),
	}
	if string(c.Payload) != "null" {
		i.Payload = c.Payload
	}
	for _, part := range cmp.Or(c.URISpec, &uriSpec{}).Parts {
		if part.Variable {
			part.Value = "{" + part.Value + "}"
		}
		i.URISpec += part.Value
	}
	return i, true
}
