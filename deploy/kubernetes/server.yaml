# The server over HTTP, and its page. It has no rights but those of sandboxes.yaml. See docs/deployment.md.
apiVersion: v1
kind: Namespace
metadata:
  name: expert-council
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: server, namespace: expert-council}
---
# The store is SQLite with file locks, so this must be a disk and not a network file system.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: state, namespace: expert-council}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 50Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: projects, namespace: expert-council}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: server, namespace: expert-council}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: expert-council}
  template:
    metadata:
      labels: {app.kubernetes.io/name: expert-council}
    spec:
      serviceAccountName: server
      enableServiceLinks: false
      # Running experts get up to 20 s to store their patches.
      terminationGracePeriodSeconds: 30
      # The pod's own first process then reaps what git leaves behind.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: REGISTRY/server:1
          command: [expert-council, serve, --http, "0.0.0.0:8765", --root, /projects]
          workingDir: /projects
          env: &env
            # A folder of its own, since the volume's is root's.
            - {name: EXPERT_COUNCIL_DATA_DIR, value: /var/lib/expert-council/data}
            - {name: HOME, value: /home/server}
            - {name: EXPERT_COUNCIL_HTTP_HOSTS, value: server.expert-council.svc}
          # EXPERT_COUNCIL_HTTP_TOKEN and your providers' keys.
          envFrom: &keys
            - secretRef: {name: keys}
          ports:
            - {name: http, containerPort: 8765}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts: &mounts
            - {name: config, mountPath: /etc/expert-council, readOnly: true}
            - {name: state, mountPath: /var/lib/expert-council}
            - {name: projects, mountPath: /projects}
            - {name: home, mountPath: /home/server}
            - {name: tmp, mountPath: /tmp}
        # On the pod's loopback address, which only `kubectl port-forward` reaches.
        - name: page
          image: REGISTRY/server:1
          command: [expert-council, ui, --no-open, --hide-secret, --port, "8767"]
          workingDir: /projects
          env: *env
          envFrom: *keys
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext: *restricted
          volumeMounts: *mounts
      volumes:
        - {name: config, configMap: {name: config}}
        - {name: state, persistentVolumeClaim: {claimName: state}}
        - {name: projects, persistentVolumeClaim: {claimName: projects}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: server, namespace: expert-council}
spec:
  selector: {app.kubernetes.io/name: expert-council}
  ports:
    - {name: http, port: 8765, targetPort: http}
