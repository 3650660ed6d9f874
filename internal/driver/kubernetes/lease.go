package kubernetes

import (
	"encoding/json"
	"errors"
	"maps"
)

// The annotations of a Lease. Terraform removes only its own when it unlocks.
const (
	infoAnnotation = "app.terraform.io/lock-info"
	metaAnnotation = "lockd/mark"
	noteAnnotation = "lockd/note"
)

// leaseObject is what lockd reads and changes of a Lease.
type leaseObject struct {
	Metadata struct {
		Name            string            `json:"name"`
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Labels          map[string]string `json:"labels,omitempty"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		// Holder is nil for a free lock. Terraform takes an empty one for a holder.
		Holder *string `json:"holderIdentity"`
	} `json:"spec"`

	// stored is the whole as the server gave it, or nil for a Lease that does not exist.
	stored []byte
}

// clone returns a copy that can be changed.
func (l leaseObject) clone() leaseObject {
	annotations := map[string]string{}
	maps.Copy(annotations, l.Metadata.Annotations)
	l.Metadata.Annotations = annotations
	return l
}

// annotate removes an annotation if value is nil.
func (l leaseObject) annotate(key string, value []byte) {
	delete(l.Metadata.Annotations, key)
	if value != nil {
		l.Metadata.Annotations[key] = string(value)
	}
}

func (l leaseObject) annotation(key string) []byte {
	value, has := l.Metadata.Annotations[key]
	if !has {
		return nil
	}
	return []byte(value)
}

type fields map[string]json.RawMessage

// encode keeps what others have put into the Lease, since an update replaces all of it. A patch would need a permission
// that Terraform does not.
func (l leaseObject) encode() ([]byte, error) {
	known, err := json.Marshal(l)
	if err != nil || l.stored == nil {
		return known, err
	}
	var stored, changed struct {
		Metadata fields `json:"metadata"`
		Spec     fields `json:"spec"`
	}
	stored.Metadata, stored.Spec = fields{}, fields{}
	err = errors.Join(json.Unmarshal(l.stored, &stored), json.Unmarshal(known, &changed))
	if err != nil {
		return nil, err
	}
	maps.Copy(stored.Metadata, changed.Metadata)
	maps.Copy(stored.Spec, changed.Spec)
	return json.Marshal(stored)
}
