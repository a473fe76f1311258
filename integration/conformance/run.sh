#!/usr/bin/env bash
# Installs Plimsoll on the test node, and runs a folder of chainsaw tests there. `make conformance` starts it.
set -euo pipefail

if [[ $# -lt 3 || ${KUBECONFIG:-} != /run/plimsoll-node/* ]]; then
	echo "usage, on the test node only: $0 CHAINSAW TESTS VALUES [CHAINSAW_FLAG...]" >&2
	exit 2
fi
chainsaw=$1 tests=$2 values=$3
shift 3
here=$(cd "$(dirname "$0")" && pwd)

plimsoll crds | kubectl create --filename=- >/dev/null
if [[ -d $tests/.chainsaw/crds ]]; then
	kubectl create --filename="$tests/.chainsaw/crds" >/dev/null
fi
# Tests edit Kyverno's settings, and grant rights to Kyverno's service accounts and not to ours.
kubectl create namespace kyverno
kubectl create configmap kyverno --namespace=kyverno --from-literal=generateSuccessEvents=false \
	--from-literal=resourceFilters='[*/*,kyverno,*] [Event,*,*] [Node,*,*] [Node/?*,*,*] [APIService,*,*] [Binding,*,*] [Pod/binding,*,*] [ReplicaSet,*,*] [ReplicaSet/?*,*,*]'
kubectl create clusterrolebinding plimsoll-conformance --clusterrole=cluster-admin --group=system:serviceaccounts:plimsoll
helm install plimsoll "$here/../../deploy/helm/plimsoll" --namespace=plimsoll --create-namespace --wait --timeout=5m \
	--values="$here/values.yaml" --values="$values" >/dev/null

# Tests are written for kind, and know its administrator and its cluster by name.
pki=/run/plimsoll-node/pki
openssl req -x509 -newkey rsa:2048 -nodes -subj /O=kubeadm:cluster-admins/CN=kubernetes-admin \
	-CA $pki/users-ca.crt -CAkey $pki/users-ca.key -out $pki/admin.crt -keyout $pki/admin.key 2>/dev/null
kubectl create clusterrolebinding kubeadm:cluster-admins --clusterrole=cluster-admin --group=kubeadm:cluster-admins
server=$(kubectl config view --output='jsonpath={.clusters[0].cluster.server}')
export KUBECONFIG=/run/plimsoll-node/kind.kubeconfig
kubectl config set-cluster kind-kind --server="$server" --certificate-authority=$pki/ca.crt --embed-certs
kubectl config set-credentials kind-kind --client-certificate=$pki/admin.crt --client-key=$pki/admin.key --embed-certs
kubectl config set-context kind-kind --cluster=kind-kind --user=kind-kind
kubectl config use-context kind-kind

# chainsaw reads .chainsaw.yaml from the current folder. A cluster-wide policy would disturb a test that ran beside its own.
cd "$tests"
exec "$chainsaw" test --parallel=1 "$@"
