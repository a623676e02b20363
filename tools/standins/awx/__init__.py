"""The REST API of AWX 24.6.1. It follows AWX's source and has not been compared with a running server."""
