# The namespace in which sandboxes run, and the rights to use it. See docs/deployment.md.
# Keep nothing else in it: whoever may start a pod here can read every Secret here.
apiVersion: v1
kind: Namespace
metadata:
  name: expert-council-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# No pod has any network, unless a policy below names it. None names an expert's or the gate's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: offline, namespace: expert-council-sandboxes}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# Installs reach name servers and the internet, but no private address and no cloud's metadata
# service. Add your own mirror or proxy here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: installs, namespace: expert-council-sandboxes}
spec:
  podSelector:
    matchLabels: {expert-council.network: install}
  policyTypes: [Egress]
  egress:
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
---
# The test of the first policy. The listener takes every pod's connections, so only a sandbox's
# own isolation can stop one. The control pod shows that the listener can be reached.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: listener, namespace: expert-council-sandboxes}
spec:
  podSelector:
    matchLabels: {expert-council.network: listener}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: control, namespace: expert-council-sandboxes}
spec:
  podSelector:
    matchLabels: {expert-council.network: control}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {expert-council.network: listener}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: expert-council, namespace: expert-council-sandboxes}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, watch]}
  # A WebSocket is opened with GET, and newer clusters also ask for `create`.
  - {apiGroups: [""], resources: [pods/attach, pods/exec], verbs: [create, get]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, delete, get, list, patch]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # A Job that runs nothing owns the pods, so that they are removed if the server dies.
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete, get, patch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: expert-council, namespace: expert-council-sandboxes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: expert-council}
subjects:
  - {kind: ServiceAccount, name: server, namespace: expert-council}
