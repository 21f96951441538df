#!/bin/bash
# Node number $1: a kubelet and a containerd, with images and folders of their own.
set -eu
[ -e isolated ] || { echo "Only control_plane.sh may start a node." >&2; exit 1; }
for folder in /run /var/lib /var/log; do mount -t tmpfs -o size=200g node "$folder"; done
mount --make-rshared /
mkdir /run/node
cd /run/node
mkdir network

echo "nameserver 10.0.2.3" >resolv.conf
cat >network/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {
  "type": "host-local", "subnet": "10.244.$1.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "127.0.0.1:$REGISTRY_PORT/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {bin_dir = "$CNI_PLUGINS", conf_dir = "/run/node/network"}
[plugins."io.containerd.grpc.v1.cri".registry.mirrors."10.200.0.1:$REGISTRY_PORT"]
endpoint = ["http://127.0.0.1:$REGISTRY_PORT"]
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
port: $((10300 + $1))
healthzPort: 0
authentication: {x509: {clientCAFile: $FOLDER/client.crt}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
resolvConf: /run/node/resolv.conf
makeIPTablesUtilChains: false
failSwapOn: false
# The machine's cgroups are not ours to arrange.
cgroupsPerQOS: false
enforceNodeAllocatable: []
featureGates: {InPlacePodVerticalScaling: false}  # without those cgroups it crashes the kubelet
END

containerd --config containerd.toml >"$FOLDER/logs/containerd$1" 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done
exec kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" \
  --hostname-override "node$1" --node-ip 10.200.0.1
