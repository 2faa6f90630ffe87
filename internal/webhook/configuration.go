package webhook

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const (
	entryName = "selector.canary-revert.io"
	// namespacesCondition names the one that limits a controller with a label selector to the namespaces of its applications.
	namespacesCondition = "in-this-share"
)

// Entry returns the webhook's entry in a configuration, for one namespace or for all. The chart has the same, with Knative only if that is a provider, and a test compares the two.
func Entry(at admissionv1.WebhookClientConfig, namespace string) admissionv1.MutatingWebhook {
	entry := admissionv1.MutatingWebhook{
		Name: entryName, ClientConfig: at, AdmissionReviewVersions: []string{"v1"},
		FailurePolicy: new(admissionv1.Ignore), TimeoutSeconds: new(int32(1)), SideEffects: new(admissionv1.SideEffectClassNone),
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Update},
			Rule: admissionv1.Rule{
				APIGroups: []string{"", workload.KnativeService.Group}, APIVersions: []string{"v1"}, Resources: []string{"services"}, Scope: new(admissionv1.NamespacedScope),
			},
		}},
		MatchConditions: []admissionv1.MatchCondition{
			{Name: "selector-changes", Expression: "request.kind.group != '' || has(object.spec.selector) && has(oldObject.spec.selector) && object.spec.selector != oldObject.spec.selector"},
			{Name: "to-or-from-a-primary", Expression: fmt.Sprintf(
				"request.kind.group != '' || [object, oldObject].exists(s, has(s.spec.selector) && s.spec.selector.exists(key, key == '%s' || s.spec.selector[key].endsWith('%s')))",
				v1alpha1.ServingLabel, flagger.PrimarySuffix)},
			{Name: "traffic-changes-under-flagger", Expression: fmt.Sprintf(
				"request.kind.group == '' || has(oldObject.metadata.annotations) && '%s' in oldObject.metadata.annotations && "+
					"has(object.spec.traffic) && has(oldObject.spec.traffic) && object.spec.traffic != oldObject.spec.traffic", flagger.PrimaryRevision)},
			{Name: "not-by-revert", Expression: fmt.Sprintf("!has(request.options.fieldManager) || request.options.fieldManager != '%s'", v1alpha1.FieldManager)},
		},
	}
	if namespace != "" {
		entry.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
	}
	return entry
}

// limit edits an entry to cover only some namespaces, or all of its own if they are nil.
func limit(entry *admissionv1.MutatingWebhook, namespaces []string) {
	entry.MatchConditions = slices.DeleteFunc(entry.MatchConditions, func(c admissionv1.MatchCondition) bool { return c.Name == namespacesCondition })
	if namespaces != nil {
		list, _ := json.Marshal(namespaces) // Strings always encode, and CEL reads the result.
		entry.MatchConditions = append(entry.MatchConditions, admissionv1.MatchCondition{Name: namespacesCondition, Expression: "request.namespace in " + string(list)})
	}
}

// hostOf returns the name that the API server expects in the certificate.
func hostOf(at admissionv1.WebhookClientConfig) (string, error) {
	if at.Service != nil {
		return at.Service.Name + "." + at.Service.Namespace + ".svc", nil
	}
	parsed, err := url.Parse(*at.URL)
	if err != nil {
		return "", err
	}
	return parsed.Hostname(), nil
}
