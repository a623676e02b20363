"""line_client.py URL [CA_FILE] sends the HTTP request on each line of JSON, and answers with a line.

It keeps its connection, because a curl and a TLS handshake for each poll would cost more than the operator does.
"""

import http.client
import json
import select
import ssl
import sys
from urllib.parse import urlsplit

url = urlsplit(sys.argv[1])
connection = (
    http.client.HTTPSConnection(url.netloc, timeout=120, context=ssl.create_default_context(cafile=sys.argv[2]))
    if url.scheme == "https"
    else http.client.HTTPConnection(url.netloc, timeout=120)
)
for line in sys.stdin:
    request = json.loads(line)
    if connection.sock and select.select([connection.sock], [], [], 0)[0]:  # the server has closed it
        connection.close()
    try:
        body, headers = request.get("body", "").encode(), request.get("headers", {})
        connection.request(request["method"], request["path"], body, headers)
        reply = connection.getresponse()
        answer = {"status": reply.status, "headers": dict(reply.getheaders()), "body": reply.read().decode()}
    except (OSError, http.client.HTTPException) as error:
        connection.close()
        answer = {"error": repr(error)}
    print(json.dumps(answer), flush=True)
