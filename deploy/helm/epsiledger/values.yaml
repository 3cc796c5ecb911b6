# Built from deploy/Dockerfile, and pushed to a registry of yours. Required.
image: ""
imagePullSecrets: []

replicas: 2
# Recreate stops every gateway first, as a new release needs. With the same image, RollingUpdate
# is safe too, and has no outage.
strategy: Recreate
# How long a stopping gateway may take over the requests that it has.
graceSeconds: 60

# The policy's text, as in --set-file policy=policy.yaml. Required.
policy: ""

# A Secret whose keys become the environment. Required, with EPSILEDGER_LEDGER and
# EPSILEDGER_ERASURE_KEY, which `openssl rand -hex 24` makes and a restore needs. It may add any
# source's ${VARIABLE}, EPSILEDGER_METRICS_TOKEN, EPSILEDGER_WEBHOOK_SECRET and
# EPSILEDGER_OIDC_CLIENT_SECRET.
secret: ""

# A Secret of type kubernetes.io/tls. Required, unless withoutTls is true.
tlsSecret: ""
# For a mesh or proxy that ends TLS in front of both ports.
withoutTls: false

# More options of `epsiledger serve`, such as [--user-rate, "20"].
extraArgs: []
env: []

# For sources that are files.
extraVolumes: []
extraVolumeMounts: []

# /tmp, which holds snapshots and spills of private rows: any volume's source, such as
# {emptyDir: {medium: Memory}}. If none is given, it is an emptyDir of up to 10Gi.
scratch: {}

resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {memory: 6Gi}

service:
  type: ClusterIP

nodeSelector: {}
tolerations: []
