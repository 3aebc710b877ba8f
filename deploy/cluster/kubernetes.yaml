# Needs your own build of the image; a secret `eddy` with the keys EDDY_APP_TOKEN and EDDY_ADMIN_TOKEN; a secret
# `eddy-nats` with the key NATS_TOKEN, of letters and digits; and `kubectl create configmap eddy-nats --from-file nats.conf`.
apiVersion: v1
kind: Service
metadata:
  name: eddy-nats
spec:
  clusterIP: None
  # The servers must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: eddy-nats }
  ports:
    - { name: client, port: 4222 }
    - { name: route, port: 6222 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: eddy-nats
spec:
  replicas: 3
  serviceName: eddy-nats
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: eddy-nats }
  template:
    metadata:
      labels: { app.kubernetes.io/name: eddy-nats }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001 }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app.kubernetes.io/name: eddy-nats }
      containers:
        - name: nats
          image: nats:2.11
          args: [--config, /etc/nats/nats.conf]
          envFrom:
            - secretRef: { name: eddy-nats }
          env:
            - { name: NATS_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NATS_ROUTE_1, value: "nats://eddy-nats-0.eddy-nats:6222" }
            - { name: NATS_ROUTE_2, value: "nats://eddy-nats-1.eddy-nats:6222" }
            - { name: NATS_ROUTE_3, value: "nats://eddy-nats-2.eddy-nats:6222" }
          readinessProbe:
            httpGet: { path: /healthz, port: 8222 }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/nats }
            - { name: data, mountPath: /data }
      volumes:
        - { name: config, configMap: { name: eddy-nats } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # A model's snapshot holds its whole journal, which is up to 20 GiB by default.
          requests: { storage: 50Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: eddy-nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: eddy-nats }
---
# Whoever can write to the journal can do anything to a model.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: eddy-nats
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: eddy-nats }
  ingress:
    - from: [{ podSelector: { matchLabels: { app.kubernetes.io/name: eddy } } }]
      ports: [{ port: 4222 }]
    - from: [{ podSelector: { matchLabels: { app.kubernetes.io/name: eddy-nats } } }]
      ports: [{ port: 6222 }]
---
apiVersion: v1
kind: Service
metadata:
  name: eddy
spec:
  selector: { app.kubernetes.io/name: eddy }
  ports:
    - { name: http, port: 7070, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: eddy
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: eddy }
  template:
    metadata:
      labels: { app.kubernetes.io/name: eddy }
    spec:
      automountServiceAccountToken: false
      # They would add variables whose names start with EDDY_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: eddy
          image: eddy:0.1.0
          envFrom:
            - secretRef: { name: eddy }
            - secretRef: { name: eddy-nats }
          env:
            - { name: EDDY_JOURNAL, value: "nats://$(NATS_TOKEN)@eddy-nats:4222" }
          ports:
            - { name: http, containerPort: 7070 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /var/lib/eddy }
      volumes:
        # A replica's store is only a cache.
        - { name: store, emptyDir: {} }
