apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "epsiledger.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: {{ .Values.strategy }}
  selector:
    matchLabels:
      {{- include "epsiledger.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "epsiledger.labels" . | nindent 8 }}
      annotations:
        checksum/policy: {{ .Values.policy | sha256sum }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.graceSeconds }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: {{ required "Give the image." .Values.image | quote }}
          args:
            - serve
            - /policy/policy.yaml
            - --host=0.0.0.0
            - --pg-port=5433
            {{- if .Values.withoutTls }}
            - --without-tls
            {{- else }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          envFrom:
            - secretRef:
                name: {{ required "Give the secret." .Values.secret | quote }}
          env:
            # Without it each pod would keep a ledger, and so a budget, of its own.
            - name: EPSILEDGER_LEDGER
              valueFrom:
                secretKeyRef: {name: {{ .Values.secret | quote }}, key: EPSILEDGER_LEDGER}
            # Without it the first erasure request would be refused.
            - name: EPSILEDGER_ERASURE_KEY
              valueFrom:
                secretKeyRef: {name: {{ .Values.secret | quote }}, key: EPSILEDGER_ERASURE_KEY}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: api, containerPort: 8470}
            - {name: postgres, containerPort: 5433}
          readinessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ ternary "HTTP" "HTTPS" .Values.withoutTls }}}
            timeoutSeconds: 5
          # Not /healthz: restarting a gateway does not bring its ledger back.
          livenessProbe:
            tcpSocket: {port: api}
          startupProbe:
            tcpSocket: {port: api}
            failureThreshold: 60
          # A gateway stops listening at SIGTERM, so the Service must have forgotten it by then.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # By subPath it is a plain file, whose place is the same in every pod.
            - {name: policy, mountPath: /policy/policy.yaml, subPath: policy.yaml, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- if not .Values.withoutTls }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: policy
          secret: {secretName: {{ include "epsiledger.name" . }}}
        {{- $scratch := .Values.scratch | default (dict "emptyDir" (dict "sizeLimit" "10Gi")) }}
        - {{ merge (dict "name" "scratch") $scratch | toJson }}
        {{- if not .Values.withoutTls }}
        - name: tls
          secret: {secretName: {{ required "Give tlsSecret, or set withoutTls." .Values.tlsSecret | quote }}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
