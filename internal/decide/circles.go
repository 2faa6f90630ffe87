package decide

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file tells going round in a circle from progress.

const (
	// MaxSetbacks is how often the same setback may happen before it blocks.
	MaxSetbacks = 3
	// calm is how long such a block lasts once its cause is no longer seen. Nothing else shows that the cause has ended.
	calm        = 20 * time.Second
	longestCalm = 10 * time.Minute
)

// SteadyFor is how long the target must stay at full size before it gets the traffic again. It is zero until
// the third setback, and doubles with each one after that, so that a target which keeps failing is tried ever less often.
func SteadyFor(setbacks *v1alpha1.Setbacks) time.Duration {
	if setbacks == nil {
		return 0
	}
	beyond := max(setbacks.Returns, setbacks.BrokenDrains) - MaxSetbacks
	if beyond < 0 {
		return 0
	}
	return min(calm<<min(beyond, 10), longestCalm)
}

// ContestedUntil is until when a write that keeps being undone blocks, and is not made again. It is zero for any other.
func ContestedUntil(write v1alpha1.Write) time.Time {
	if write.Undone < MaxSetbacks || write.RedoneAt == nil {
		return time.Time{}
	}
	return write.RedoneAt.Add(calm)
}

// LastWriter names the field manager other than revert that last wrote an object: any part but its status, or one of these fields of its spec.
func LastWriter(managers []metav1.ManagedFieldsEntry, fields ...string) string {
	var last metav1.ManagedFieldsEntry
	for _, entry := range managers {
		if writes(entry, fields) && (last.Time == nil || entry.Time != nil && !entry.Time.Before(last.Time)) {
			last = entry
		}
	}
	return cmp.Or(last.Manager, "unknown")
}

func writes(entry metav1.ManagedFieldsEntry, fields []string) bool {
	if entry.Manager == v1alpha1.FieldManager || entry.Subresource == "status" {
		return false
	}
	var managed struct {
		Spec map[string]json.RawMessage `json:"f:spec"`
	}
	return len(fields) == 0 || entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &managed) == nil &&
		slices.ContainsFunc(fields, func(field string) bool { return managed.Spec["f:"+field] != nil })
}
