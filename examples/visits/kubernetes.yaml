# Three nodes of examples/visits. This passes Kubernetes's schema, and has not been run on a cluster.
#
# It needs an image of the program, an etcd, a bucket, a volume that all pods can mount, two secrets, and the authority
# that signed etcd's certificate:
#
#   actord certs tls visits-0 visits-1 visits-2
#   mv tls/ca-key.pem somewhere-safe
#   kubectl create secret generic visits-certs --from-file=tls
#   kubectl create secret generic visits-passwords --from-literal=ACTORD_ETCD_PASSWORD=... \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl create configmap visits-etcd-ca --from-file=ca.pem=etcd-ca.pem
#
# If the pods have a role that may use the bucket, leave out the two AWS keys.
apiVersion: v1
kind: Service
metadata:
  name: visits
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a stalled node's dashboard is the one to look at
  selector: {app: visits}
  ports:
    - {name: admin, port: 7780}
---
apiVersion: apps/v1
kind: StatefulSet # only for the names, which the certificates have; a node keeps nothing
metadata:
  name: visits
spec:
  serviceName: visits
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app: visits}
  template:
    metadata:
      labels: {app: visits}
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: visits}
      containers:
        - name: visits
          image: example.com/visits:1
          args:
            - --node=$(POD_NAME)
            - --listen=$(POD_IP):7700
            - --certs=/certs
            - --admin=0.0.0.0:7780
            - --etcd=https://etcd:2379
            - --etcd-ca=/etcd/ca.pem
            - --etcd-prefix=/visits/
            - --etcd-user=visits
            - --checkpoints=s3://state/visits
            - --drain-timeout=20s
            - --logs=/data/logs/*.log
            - --out=/data/counts
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          envFrom:
            - secretRef: {name: visits-passwords}
          ports:
            - {name: links, containerPort: 7700}
            - {name: gossip, containerPort: 7700, protocol: UDP}
            - {name: admin, containerPort: 7780}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
          resources: # no CPU limit: a quota stops urgent work along with the rest
            requests: {cpu: "2", memory: 1Gi}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            - {name: etcd-ca, mountPath: /etcd, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: certs
          secret: {secretName: visits-certs}
        - name: etcd-ca
          configMap: {name: visits-etcd-ca}
        - name: data
          persistentVolumeClaim: {claimName: visits-data}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: visits
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: visits}
