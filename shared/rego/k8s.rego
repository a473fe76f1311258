# The shared rules. Each is supplied only if no loaded module defines it.
package k8s

matches[[kind, namespace, name, value]] {
	value := data.kubernetes[kind][namespace][name]
}

matches[[kind, namespace, name, value]] {
	value := data.kubernetes[kind][namespace][name].object
}

policymatches[[name, value]] {
	value := data.kubernetes.policies[name]
}
