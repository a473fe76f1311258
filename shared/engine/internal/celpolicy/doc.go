// Package celpolicy is the front end for every kind whose rules are CEL: Kyverno's
// ValidatingPolicy, MutatingPolicy, GeneratingPolicy and their exceptions, Kubernetes' admission policies and
// their bindings, and the CEL inside a ClusterPolicy's rule.
//
// A policy's parts are evaluated in this order: match constraints, exceptions or bindings,
// match conditions, then validations or mutations. What is compiled is immutable, and evaluation
// blocks only inside the methods of its eval.Run.
package celpolicy
