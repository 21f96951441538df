#!/bin/bash
# The first process of a cluster's own namespaces; `cluster.py` starts it. All ends when it does.
# It is given FOLDER, API_PORT, REGISTRY_PORT and NODES, and a PATH with the programs.
set -eu
[ $$ = 1 ] || { echo "This must be the first process of new namespaces." >&2; exit 1; }
here=$(dirname "$0")
cd "$FOLDER"

mount --make-rprivate /
mount -t tmpfs -o size=200g state "$FOLDER/state"
# A kubelet sets kernel parameters. Only those of the network belong to our namespaces.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
  shown=$(mktemp -p state)
  echo "${setting#*=}" >"$shown"
  mount --bind "$shown" "/proc/sys/${setting%=*}"
done

ip link set lo up
ip address add 10.200.0.1/32 dev lo
echo 1 >/proc/sys/net/ipv4/ip_forward
touch isolated
until ip route | grep -q default; do sleep 0.05; done  # slirp4netns adds it
nft -f - <<RULES
table ip translation {
  chain arriving {
    type nat hook prerouting priority -100
    ip daddr 10.96.0.1 tcp dport 443 dnat to 10.200.0.1:$API_PORT
  }
  chain leaving {
    type nat hook postrouting priority 100
    oifname tap0 masquerade
  }
}
RULES

log() { "${@:2}" >"logs/$1" 2>&1 & }

REGISTRY_HTTP_ADDR=":$REGISTRY_PORT" log registry env -u REGISTRY_PORT docker-registry serve registry.json
log etcd etcd --data-dir state/etcd
# conda-forge's etcd is too old for the feature that is switched off.
log api kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port "$API_PORT" \
  --feature-gates SizeBasedListCostEstimate=false \
  --advertise-address 10.200.0.1 --endpoint-reconciler-type none \
  --service-cluster-ip-range 10.96.0.0/24 --cert-dir certificates \
  --token-auth-file tokens.csv --authorization-mode RBAC \
  --service-account-issuer https://kubernetes.default.svc \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
  --kubelet-preferred-address-types InternalIP \
  --kubelet-client-certificate client.crt --kubelet-client-key accounts.key
until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.3; done

log scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
log controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false \
  --secure-port 0 --root-ca-file certificates/apiserver.crt --pvclaimbinder-sync-period 1s
log stand-ins "$PYTHON" "$here/stand_ins.py" "$FOLDER/state/volumes"
for number in $(seq "$NODES"); do
  log "node$number" unshare --mount bash "$here/node.sh" "$number"
done
wait
