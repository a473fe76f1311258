# shellcheck shell=bash
# Runs as PID 1 of new namespaces. It hides the machine's files and settings from Kubernetes, and then runs its arguments.
set -euo pipefail
[[ $$ == 1 ]] || { echo 'isolate.sh must run in a new PID namespace' >&2; exit 1; }

mount --make-rprivate /
mount -t proc proc /proc
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
mkdir -p /run/plimsoll-node/{tmp,sysctl}
export TMPDIR=/run/plimsoll-node/tmp
# Policy tests that are written for kind know the node by this name.
hostname kind-control-plane

mount -t sysfs -o ro sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
	[[ -n $controllers ]] || continue
	folder=/sys/fs/cgroup/${controllers#name=}
	[[ $controllers != name=* ]] || controllers=none,$controllers
	mkdir "$folder"
	mount -t cgroup -o "$controllers" cgroup "$folder"
done </proc/self/cgroup

# These settings belong to the whole machine. The kubelet insists on three values, so it is shown plain files that hold them.
for folder in /proc/sys/vm /proc/sys/kernel; do mount -o bind,ro $folder $folder; done
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
	file=/run/plimsoll-node/sysctl/$(basename "${setting%=*}")
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

# There is no default route. The addresses are those of kubernetes.go.
ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add 10.88.0.1/16 dev cni0
ip link set cni0 up
ip route add 10.96.0.0/16 dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

# The shell stays PID 1, to reap orphans.
"$@" &
wait $!
