# Needs a secret `eddy` with the keys EDDY_APP_TOKEN and EDDY_ADMIN_TOKEN, and your own build of the image.
apiVersion: v1
kind: Service
metadata:
  name: eddy
  labels: { app.kubernetes.io/name: eddy }
spec:
  selector: { app.kubernetes.io/name: eddy }
  ports:
    - { name: http, port: 7070, targetPort: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: eddy
  labels: { app.kubernetes.io/name: eddy }
spec:
  # One process owns a store, so a second would be a separate set of models. For replicas, see ../cluster.
  replicas: 1
  serviceName: eddy
  selector:
    matchLabels: { app.kubernetes.io/name: eddy }
  template:
    metadata:
      labels: { app.kubernetes.io/name: eddy }
    spec:
      automountServiceAccountToken: false
      # They would add variables whose names start with EDDY_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: eddy
          image: eddy:0.1.0
          envFrom:
            - secretRef: { name: eddy }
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
  volumeClaimTemplates:
    - metadata: { name: store }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # Each model keeps up to 20 GiB of journal by default.
          requests: { storage: 50Gi }
