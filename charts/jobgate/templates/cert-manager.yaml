{{- if .Values.certManager.enabled }}
{{- if not .Values.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: jobgate-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: jobgate-issuer
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: jobgate CA
  secretName: jobgate-issuer
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    size: 256
    # With the same key, a renewed CA still verifies the certificate that the pods are serving.
    rotationPolicy: Never
  issuerRef:
    name: jobgate-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: jobgate-issuer
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  ca:
    secretName: jobgate-issuer
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: jobgate-tls
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "jobgate.labels" . | nindent 4 }}
spec:
  secretName: jobgate-tls
  dnsNames:
    - jobgate.{{ .Release.Namespace }}.svc
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    {{- toYaml (.Values.certManager.issuerRef | default (dict "name" "jobgate-issuer")) | nindent 4 }}
{{- end }}
