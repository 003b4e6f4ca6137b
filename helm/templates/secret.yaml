{{- if not .Values.existingSecret }}
{{- $name := include "flumen.secretName" . }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $fresh := dict
  "FLUMEN_SECRET_KEY" (randBytes 32 | b64enc)
  "FLUMEN_REDIS_PASSWORD" (randAlphaNum 32 | b64enc)
  "FLUMEN_OPERATOR_KEY" (randAlphaNum 32 | b64enc)
}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "flumen.metadata" (list . "generated") | nindent 2 }}
  annotations:
    # Redis's volume outlives an uninstall, and its credentials cannot be read without this key.
    helm.sh/resource-policy: keep
data: {{- merge $stored $fresh | toYaml | nindent 2 }}
{{- end }}
