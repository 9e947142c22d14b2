package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/procsafe/procsafe/statelock"
)

const lockInfoAnnotation = "app.terraform.io/lock-info"

// ErrNotHeld means that no Lease has the lock any more: it was released, or has
// changed hands. Nothing was changed. It is [statelock.ErrNotHeld].
var ErrNotHeld = statelock.ErrNotHeld

var errNotLease = errors.New("the reply is not a Lease; check Server")

// LeaseName returns the name of the Lease that locks a workspace ("" is the
// default one) of the backend with that secret_suffix.
func LeaseName(workspace, secretSuffix string) string {
	return "lock-tfstate-" + cmp.Or(workspace, "default") + "-" + secretSuffix
}

type lease struct {
	Metadata metadata
	Spec     struct{ HolderIdentity string }
}

// holderWritten returns when the API server last heard from the client that set the
// holder, which is no earlier than the lock was taken. It is zero if not recorded.
func (l lease) holderWritten() (latest time.Time) {
	for _, entry := range l.Metadata.ManagedFields {
		if entry.FieldsV1.Spec.HolderIdentity != nil && entry.Time.After(latest) {
			latest = entry.Time
		}
	}
	return latest
}

// Unlock releases the lock with lock.ID, by a patch that the API server applies
// only if the Lease is still the same object with the same holder. Otherwise the
// error matches [ErrNotHeld]. It judges nothing: ask [statelock.Policy.Decide]
// first, as a Guard does.
//
// A patch that is refused while the lock is still there gives another error.
//
// Unlike force-unlock, it never touches the state's Secret. So it clears a lock
// from a first init that was killed, and cannot create an empty state.
func (c *Cluster) Unlock(ctx context.Context, lock statelock.Info) error {
	if strings.TrimSpace(lock.ID) == "" {
		return errors.New("kube: the lock has no ID, and only a known ID is released")
	}
	held, err := c.findLease(ctx, lock.ID)
	if err == nil {
		err = c.release(ctx, held)
	}
	if err != nil {
		return fmt.Errorf("kube: releasing the lock in namespace %s: %w", c.opts.Namespace, err)
	}
	c.opts.Logger.InfoContext(ctx, "released the Lease", "namespace", c.opts.Namespace, "lease", held.Metadata.Name)
	return nil
}

// Holder returns what the Lease says of the lock with this ID, or an error that matches [ErrNotHeld].
// Pass it to [statelock.Guard.Unlock]: by an ID alone, [Cluster.Liveness] cannot see that a holder lives.
func (c *Cluster) Holder(ctx context.Context, id string) (statelock.Info, error) {
	if strings.TrimSpace(id) == "" {
		return statelock.Info{}, errors.New("kube: the lock has no ID")
	}
	held, err := c.findLease(ctx, id)
	if err != nil {
		return statelock.Info{}, fmt.Errorf("kube: reading the lock in namespace %s: %w", c.opts.Namespace, err)
	}
	var lock statelock.Info
	if json.Unmarshal([]byte(held.Metadata.Annotations[lockInfoAnnotation]), &lock) != nil || lock.ID != id {
		return statelock.Info{ID: id}, nil // the Lease says no more
	}
	return lock, nil
}

func (c *Cluster) leases() string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + c.opts.Namespace + "/leases"
}

func (c *Cluster) findLease(ctx context.Context, id string) (lease, error) {
	if c.opts.Lease != "" {
		named, err := request[lease](ctx, c, c.leases()+"/"+c.opts.Lease, nil)
		switch {
		case isNotFound(err, "leases", c.opts.Lease):
			err = fmt.Errorf("%w: there is no Lease %s", ErrNotHeld, c.opts.Lease)
		case err == nil && named.Metadata.UID == "":
			err = errNotLease
		case err == nil && named.Spec.HolderIdentity != id:
			err = ErrNotHeld
		}
		return named, err
	}
	type leaseList struct {
		Metadata struct{ Continue string }
		Items    []lease
	}
	query := url.Values{"labelSelector": {"tfstate=true"}, "limit": {"500"}}
	for {
		page, err := request[leaseList](ctx, c, c.leases()+"?"+query.Encode(), nil)
		if err != nil {
			return lease{}, err
		}
		for _, item := range page.Items {
			if item.Spec.HolderIdentity == id {
				return item, nil
			}
		}
		switch next := page.Metadata.Continue; {
		case next == "" && page.Items != nil:
			return lease{}, ErrNotHeld
		case next == "" || next == query.Get("continue"):
			return lease{}, errors.New("the reply is not a whole list of Leases; check Server")
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

func (c *Cluster) release(ctx context.Context, held lease) error {
	if held.Metadata.UID == "" || !objectName.MatchString(held.Metadata.Name) {
		return errNotLease
	}
	patch, err := releasePatch(held)
	if err != nil {
		return err
	}
	after, err := request[lease](ctx, c, c.leases()+"/"+held.Metadata.Name, patch)
	// A test that failed gives 422, but so does an admission policy that refuses
	// the patch. Only the Lease says whether the lock is still there.
	if hasStatus(err, http.StatusUnprocessableEntity, http.StatusConflict, http.StatusNotFound) {
		now, readErr := c.findLease(ctx, held.Spec.HolderIdentity)
		if errors.Is(readErr, ErrNotHeld) || readErr == nil && now.Metadata.UID != held.Metadata.UID {
			return ErrNotHeld
		}
		return errors.Join(err, readErr)
	}
	// A redirect turns the patch into a GET, which succeeds.
	if err == nil && (after.Metadata.UID != held.Metadata.UID || after.Spec.HolderIdentity != "") {
		return errors.New("the server accepted the patch and did not apply it; check Server")
	}
	return err
}

func releasePatch(held lease) ([]byte, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value,omitempty"`
	}
	operations := []operation{
		{"test", "/metadata/uid", held.Metadata.UID},
		{"test", "/spec/holderIdentity", held.Spec.HolderIdentity},
		{"remove", "/spec/holderIdentity", ""},
	}
	if _, ok := held.Metadata.Annotations[lockInfoAnnotation]; ok {
		pointer := "/metadata/annotations/" + strings.ReplaceAll(lockInfoAnnotation, "/", "~1")
		operations = append(operations, operation{"remove", pointer, ""})
	}
	return json.Marshal(operations)
}
