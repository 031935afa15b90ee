package client

import (
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

var (
	errHungUp = errors.New("the client hung up")
	errFenced = errors.New("the session has ended, or has a newer connection")
	// Its zxids would no longer compare with those that it has seen.
	errRebased = fmt.Errorf("the root was deleted, or its zxids were raised: %w", coord.ErrSessionExpired)
	errFull    = fmt.Errorf("%w: etcd's database is full; compact it, defragment it and disarm its alarm", coord.ErrQuotaExceeded)
	// It must not pass for a refusal.
	errMaybeFull = errors.New("etcd's database became full during a write")
)

func is(err, target error) bool { return errors.Is(rpctypes.Error(err), target) }

// asRefusal returns the answer to a request that surely had no effect, or nil if
// err must end the connection.
func asRefusal(err error) error {
	switch {
	case is(err, rpctypes.ErrTooManyOps):
		return fmt.Errorf("%w: it takes more operations than etcd's --max-txn-ops allows", coord.ErrTooLarge)
	case is(err, rpctypes.ErrRequestTooLarge), isOversized(err):
		return fmt.Errorf("%w: it takes more than etcd's --max-request-bytes allows", coord.ErrTooLarge)
	case is(err, rpctypes.ErrPermissionDenied):
		return fmt.Errorf("etcd's user may not read and write the root: %w", coord.ErrNoAuth)
	case errors.Is(err, errFull), errors.Is(err, layout.ErrCorrupt):
		return err
	}
	return nil
}

// isOversized recognises gRPC's own limit on requests. etcd's errors with the
// same code are told apart first, and no limit is set on replies.
func isOversized(err error) bool {
	var known rpctypes.EtcdError
	return status.Code(err) == codes.ResourceExhausted && !errors.As(rpctypes.Error(err), &known)
}

// asDenial names the causes of a lost connection that another try will not mend.
func asDenial(err error) error {
	switch {
	case is(err, rpctypes.ErrAuthFailed):
		return fmt.Errorf("%w: etcd rejects the user or the password", coord.ErrAuthFailed)
	case is(err, rpctypes.ErrUserEmpty):
		return fmt.Errorf("%w: etcd demands a user; give one with coord.WithDigestAuth", coord.ErrAuthFailed)
	case is(err, rpctypes.ErrPermissionDenied):
		return fmt.Errorf("%w: %w", coord.ErrAuthFailed, asRefusal(err))
	case is(err, rpctypes.ErrNoSpace):
		return errFull
	}
	return rpctypes.Error(err)
}
