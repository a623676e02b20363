apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: hello
spec:
  params:
    - {name: greeting, type: string}
    - {name: audience, type: string}
    - {name: image, type: string}
  tasks:
    - name: greet
      taskRef: {name: greet}
      params:
        - {name: message, value: "$(params.greeting), $(params.audience)!"}
        - {name: image, value: $(params.image)}
---
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: greet
spec:
  params:
    - {name: message, type: string}
    - {name: image, type: string}
  steps:
    - name: greet
      image: $(params.image)
      # Through the environment, because a param in the script would be run as shell.
      env:
        - {name: MESSAGE, value: $(params.message)}
      script: |
        #!/bin/sh
        set -eu
        test -n "$ENTITLEMENT_KEY" # from a Secret in valuesFrom
        echo "$MESSAGE"
