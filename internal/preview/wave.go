package preview

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/room"
)

// demand is what one hand-back needs of a quota, beyond what is used today.
type demand struct {
	quota *corev1.ResourceQuota
	more  corev1.ResourceList
}

// FitWave finds each hand-back for which a quota has no room beside the earlier ones. It rolls if it can, and is otherwise blocked:
// if they all began, each might get some of its pods and none of them all. AtOnce is how many run at a time, and zero means all.
// It then estimates the time of each.
func FitWave(forecasts []*Forecast, atOnce int) {
	admitted := map[client.ObjectKey][]corev1.ResourceList{}
	for _, forecast := range forecasts {
		if forecast.Verdict == Blocked {
			continue
		}
		for _, demand := range forecast.demands {
			earlier := admitted[client.ObjectKeyFromObject(demand.quota)]
			switch needed := room.Shortfall(demand.quota.Status, peak(append(earlier, demand.more), atOnce), 1); {
			case len(needed) == 0:
			case forecast.inCrowd != nil:
				forecast.Strategy, forecast.demands = forecast.inCrowd, nil
				forecast.Strategy.Why = fmt.Sprintf("ResourceQuota/%s has no room for it beside the rest of this wave", demand.quota.Name)
			default:
				forecast.lacksRoom(demand.quota, needed, "for the target beside the rest of this wave", ". Or run fewer at once, with revert run --max-concurrent")
			}
		}
		for _, demand := range forecast.demands {
			if key := client.ObjectKeyFromObject(demand.quota); forecast.Verdict != Blocked {
				admitted[key] = append(admitted[key], demand.more)
			}
		}
		forecast.estimate()
	}
}

// peak sums, for each resource, the largest demands that can run at once.
func peak(demands []corev1.ResourceList, atOnce int) corev1.ResourceList {
	amounts := map[corev1.ResourceName][]resource.Quantity{}
	for _, demand := range demands {
		for name, amount := range demand {
			amounts[name] = append(amounts[name], amount)
		}
	}
	sums := corev1.ResourceList{}
	for name, all := range amounts {
		slices.SortFunc(all, func(a, b resource.Quantity) int { return b.Cmp(a) })
		var sum resource.Quantity
		for _, amount := range all[:min(len(all), cmp.Or(atOnce, len(all)))] {
			sum.Add(amount)
		}
		sums[name] = sum
	}
	return sums
}
