apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: itz-deployer-smoke-test
spec:
  description: Shows that a pod starts here, reaches the API server as its account, and reaches a URL. It changes nothing.
  params:
    - name: image
      type: string
      description: Any image with sh and curl.
      default: registry.access.redhat.com/ubi9/ubi-minimal:latest
    - name: url
      type: string
      description: A URL that runs need, such as the Git host. Any HTTP answer counts. If empty, none is tried.
      default: ""
  tasks:
    - name: check
      timeout: 5m0s
      params:
        - {name: image, value: $(params.image)}
        - {name: url, value: $(params.url)}
      taskSpec:
        params:
          - {name: image, type: string}
          - {name: url, type: string}
        steps:
          - name: api-server
            image: $(params.image)
            script: |
              #!/bin/sh
              set -eu
              account=/var/run/secrets/kubernetes.io/serviceaccount
              # The token goes by standard input, to stay off the command line.
              printf 'Authorization: Bearer %s\n' "$(cat "$account/token")" |
                curl --silent --show-error --fail --max-time 30 --noproxy '*' --cacert "$account/ca.crt" \
                  --header @- --output /dev/null https://kubernetes.default.svc/apis
              echo "The API server accepts this run's service account."
          - name: url
            image: $(params.image)
            env:
              - {name: URL, value: $(params.url)}
            script: |
              #!/bin/sh
              set -eu
              [ -n "$URL" ] || exit 0
              curl --silent --show-error --max-time 30 --proto '=http,https' --output /dev/null \
                --write-out 'The URL answers with HTTP %{http_code}.\n' --url "$URL"
