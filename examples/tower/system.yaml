# These concern the whole of AWX, which needs no subscription unless it is a Tower or an Automation Platform.
apiVersion: tower.ansible.com/v1alpha1
kind: Settings
metadata: {name: login}
spec:
  secret: awx
  config:
    settings:
      CUSTOM_LOGIN_INFO: Configured from Kubernetes
      SESSION_COOKIE_AGE: 3600
---
apiVersion: tower.ansible.com/v1alpha1
kind: License
metadata: {name: subscription}
spec:
  secret: awx
  config:
    manifest:
      secretKeyRef: {name: subscription, key: manifest.zip}
