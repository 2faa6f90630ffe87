package preview

// These checks find the user's own objects that name the primary. A hand-back does not touch them, and they outlive it.

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/mesh"
	"github.com/canary-revert/revert/pkg/scaler"
	"github.com/canary-revert/revert/pkg/workload"
)

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

func (r *rehearsal) onlyPrimary(selector *metav1.LabelSelector) bool {
	pods := r.before.Pods
	return pods.Primary != nil && selects(selector, pods.Primary) && !selects(selector, pods.Target)
}

// name says where an object is, if that is not beside the Canary.
func (r *rehearsal) name(obj client.Object) string {
	if namespace := obj.GetNamespace(); namespace != "" && namespace != r.Namespace {
		return kube.Describe(obj) + " in " + namespace
	}
	return kube.Describe(obj)
}

func (r *rehearsal) checkNetworkPolicies(ctx context.Context) error {
	var policies networkingv1.NetworkPolicyList
	if err := r.box.listEverywhere(itemKind(&policies), r.Namespace, func(namespace string) error {
		return r.sharedList(ctx, &policies, client.InNamespace(namespace))
	}); err != nil {
		return err
	}
	home := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelMetadataName: r.Namespace}}}
	if _, err := kube.Find(ctx, r.box, "", r.Namespace, home); err != nil {
		return err
	}

	for i := range policies.Items {
		policy := &policies.Items[i]
		// The policy's own pods count as a list of one peer.
		lists := [][]networkingv1.NetworkPolicyPeer{{{PodSelector: &policy.Spec.PodSelector}}}
		for _, rule := range policy.Spec.Ingress {
			lists = append(lists, rule.From)
		}
		for _, rule := range policy.Spec.Egress {
			lists = append(lists, rule.To)
		}
		admits := func(peers []networkingv1.NetworkPolicyPeer, pod map[string]string) bool {
			return slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
				here := peer.NamespaceSelector == nil && policy.Namespace == r.Namespace || selects(peer.NamespaceSelector, home.Labels)
				return here && peer.IPBlock == nil && (peer.PodSelector == nil || selects(peer.PodSelector, pod))
			})
		}
		if pods := r.before.Pods; pods.Primary != nil && slices.ContainsFunc(lists, func(peers []networkingv1.NetworkPolicyPeer) bool {
			return admits(peers, pods.Primary) && !admits(peers, pods.Target)
		}) {
			r.find(Warn, ReasonNamesPrimary, "%s selects the primary's pods, and not the target's", r.name(policy))
		}
	}
	return nil
}

func (r *rehearsal) checkDisruptionBudgets(ctx context.Context) error {
	var budgets policyv1.PodDisruptionBudgetList
	err := r.box.List(ctx, &budgets, client.InNamespace(r.Namespace))
	for i := range budgets.Items {
		if budget := &budgets.Items[i]; r.onlyPrimary(budget.Spec.Selector) {
			r.find(Warn, ReasonNamesPrimary, "%s selects the primary's pods, and not the target's", r.name(budget))
		}
	}
	return err
}

func (r *rehearsal) checkQueries(ctx context.Context) error {
	scaledObjects := kube.UnstructuredList(kube.KindOf(scaler.New("ScaledObject").Object()))
	err := r.box.List(ctx, scaledObjects, client.InNamespace(r.Namespace))
	primary := regexp.MustCompile(`(^|[^a-z0-9-])(` + regexp.QuoteMeta(r.before.TargetRef().Name) + `|` + regexp.QuoteMeta(r.before.App().Apex) + `)` + workload.PrimarySuffix)
	for i := range scaledObjects.Items {
		obj, named := &scaledObjects.Items[i], false
		triggers, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "spec", "triggers")
		eachText(triggers, "", func(text, _ string) { named = named || primary.MatchString(text) })
		if named && !r.before.Owns(obj) {
			r.find(Warn, ReasonNamesPrimary, "a trigger of %s names the primary, whose metrics end", r.name(obj))
		}
	}
	return err
}

// otherRouteKinds can name a Service too, although Flagger writes none of them.
var otherRouteKinds = []schema.GroupVersionKind{
	{Group: "traefik.io", Version: "v1alpha1", Kind: "IngressRoute"},
	{Group: "traefik.containo.us", Version: "v1alpha1", Kind: "IngressRoute"},
	{Group: "gateway.networking.k8s.io", Version: "v1", Kind: "GRPCRoute"},
	{Group: "gateway.networking.k8s.io", Version: "v1alpha2", Kind: "TCPRoute"},
	{Group: "gateway.networking.k8s.io", Version: "v1", Kind: "TLSRoute"},
}

// mentions holds routes by the generated-looking Services that they name.
type mentions map[client.ObjectKey][]*unstructured.Unstructured

func (r *rehearsal) checkRoutes(ctx context.Context) error {
	kinds := slices.Clone(otherRouteKinds)
	for _, name := range slices.Sorted(maps.Keys(r.options.Providers)) {
		for _, ref := range r.options.Providers[name].Objects(mesh.App{Ingress: "any", Route: "any"}) {
			if !slices.Contains(kinds, ref.Kind) {
				kinds = append(kinds, ref.Kind)
			}
		}
	}

	// A route shows once for each version that is served.
	seen := slices.Clone(r.before.Routes)
	for _, kind := range kinds {
		var found mentions
		if err := r.box.listEverywhere(kind, r.Namespace, func(namespace string) (err error) {
			found, err = r.mentionsIn(ctx, kind, namespace)
			return err
		}); err != nil {
			return err
		}
		for _, service := range []string{r.before.App().Primary, r.before.App().Canary} {
			for _, route := range found[client.ObjectKey{Namespace: r.Namespace, Name: service}] {
				if !r.before.Owns(route) && !slices.ContainsFunc(seen, func(other *unstructured.Unstructured) bool { return other.GetUID() == route.GetUID() }) {
					seen = append(seen, route)
					r.find(Warn, ReasonNamesPrimary, "%s names Service/%s, which goes with the Canary", r.name(route), service)
				}
			}
		}
	}
	return nil
}

func (p *Previewer) mentionsIn(ctx context.Context, kind schema.GroupVersionKind, namespace string) (mentions, error) {
	return p.mentions.get(listKey{kind: kind, namespace: namespace}, func() (mentions, error) {
		routes, found := kube.UnstructuredList(kind), mentions{}
		err := p.sharedList(ctx, routes, client.InNamespace(namespace))
		for i := range routes.Items {
			route := &routes.Items[i]
			eachText(route.Object["spec"], route.GetNamespace(), func(text, namespace string) {
				// A host name, or Kuma's name_namespace_svc_port.
				parts := strings.FieldsFunc(text, func(r rune) bool { return r == '.' || r == '_' })
				if len(parts) > 0 && (strings.HasSuffix(parts[0], workload.PrimarySuffix) || strings.HasSuffix(parts[0], footprint.CanarySuffix)) {
					service := client.ObjectKey{Name: parts[0], Namespace: append(parts, namespace)[1]}
					found[service] = append(found[service], route)
				}
			})
		}
		return found, err
	})
}

// eachText visits every string in an unstructured value, with the namespace that a reference there would mean.
func eachText(value any, namespace string, visit func(text, namespace string)) {
	switch value := value.(type) {
	case string:
		visit(value, namespace)
	case []any:
		for _, item := range value {
			eachText(item, namespace, visit)
		}
	case map[string]any:
		if stated, is := value["namespace"].(string); is {
			namespace = stated
		}
		for _, field := range value {
			eachText(field, namespace, visit)
		}
	}
}
