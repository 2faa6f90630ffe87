package footprint

import (
	"fmt"
	"strings"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Warnings lists what the operator should know about this application, deleted or not.
func (f *Footprint) Warnings() []v1alpha1.Warning {
	var warnings []v1alpha1.Warning
	warn := func(reason v1alpha1.Reason, format string, args ...any) {
		warnings = append(warnings, v1alpha1.Warning{Reason: reason, Message: fmt.Sprintf(format, args...)})
	}

	if f.Canary != nil && f.Canary.Spec.RevertOnDeletion {
		warn(v1alpha1.ReasonRevertOnDeletion,
			"spec.revertOnDeletion is on: Flagger's finalizer starts on the same deletion, and may drop requests or ship a rejected revision. Turn it off")
	}
	if assumed := f.Providers.Resolve(f.DefaultProvider); f.Plan.Spec.Provider == "" && f.ProviderName != assumed {
		warn(v1alpha1.ReasonProviderDetected,
			"--mesh-provider is %s, but the Canary owns objects of %s, which is used instead. Give the flag Flagger's value", assumed, f.ProviderName)
	}
	if unowned := f.Unowned(); len(unowned) > 0 {
		warn(v1alpha1.ReasonUnownedObjects,
			"the Canary does not own %s, so a hand-back leaves that for you to delete", strings.Join(unowned, ", "))
	}
	if f.Unsupported != "" {
		warn(v1alpha1.ReasonUnsupported, "revert cannot hand back %s: deleting the Canary will block", f.Unsupported)
	}
	return warnings
}
