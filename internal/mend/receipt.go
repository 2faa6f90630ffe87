package mend

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/kinds"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/mesh"
)

// Period is how long after its receipt an application is mended.
const Period = time.Hour

// Receipt is the one on a target, with what mending needs once the plan is gone. Tenants may be able to edit it.
type Receipt struct {
	v1alpha1.Receipt `json:",inline"`
	// GuardedBy is the plan's. Entrances is set only if the target serves, and the primary goes.
	GuardedBy string     `json:"guardedBy,omitempty"`
	Entrances []Entrance `json:"entrances,omitempty"`
}

// Entrance is an apex as the hand-back left it, and the provider of its routes.
type Entrance struct {
	Service  string            `json:"service"`
	Selector map[string]string `json:"selector,omitempty"`
	Provider string            `json:"provider,omitempty"`
	Port     int32             `json:"port,omitempty"`
}

// EntrancesOf describes those of an application whose traffic has moved.
func EntrancesOf(app *snapshot.Snapshot) (entrances []Entrance) {
	for _, view := range app.Entrances() {
		if view.Apex == nil {
			continue
		}
		entrance := Entrance{Service: view.Apex.Name, Selector: maps.Clone(view.Apex.Spec.Selector)}
		// This label only keeps the primary's pods out, and is about to go.
		if status := app.Plan.Status; status.ExtraLabel && entrance.Service == app.Spec.Service || slices.Contains(status.OtherExtraLabels, entrance.Service) {
			delete(entrance.Selector, app.Pods().Label)
		}
		if len(view.Routes) > 0 {
			entrance.Provider, entrance.Port = view.ProviderName, view.Spec.Port
		}
		entrances = append(entrances, entrance)
	}
	return entrances
}

// ReceiptOn returns the receipt on a target, or nil unless that has entrances.
func ReceiptOn(target client.Object) *Receipt {
	text := target.GetAnnotations()[v1alpha1.ReceiptAnnotation]
	if text == "" {
		return nil // Each change to any workload or Service comes here, and nearly none has one.
	}
	receipt := &Receipt{}
	if json.Unmarshal([]byte(text), receipt) != nil || len(receipt.Entrances) == 0 || cmp.Or(receipt.Target, target.GetName()) != target.GetName() {
		return nil
	}
	return receipt
}

// TargetKinds are those that can have such a receipt.
var TargetKinds = slices.Concat(kinds.Workloads.Kinds(), kinds.Services.Kinds())

func (e Entrance) app(namespace string) mesh.App {
	return mesh.App{Namespace: namespace, Port: e.Port, Apex: e.Service, Primary: e.Service + flagger.PrimarySuffix, Canary: e.Service + flagger.CanarySuffix}
}
