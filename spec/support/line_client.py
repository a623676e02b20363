"""Sends the HTTP request on each line of JSON over one connection, and answers with a line. Starting curl is slower."""

import http.client
import json
import sys

connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
for line in sys.stdin:
    request = json.loads(line)
    connection.request(request["method"], request["path"], request.get("body", "").encode(), request.get("headers", {}))
    reply = connection.getresponse()
    answer = {"status": reply.status, "headers": dict(reply.getheaders()), "body": reply.read().decode()}
    print(json.dumps(answer), flush=True)
