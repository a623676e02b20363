image: docker.io/library/python:3.13-alpine
greeting: Welcome
replicas: 1
