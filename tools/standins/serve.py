#!/usr/bin/env python3
"""Starts one stand-in on a free port and prints its URL. docs/contributing/testing.md describes them."""

import argparse
import os
import signal
import sys
import threading
from pathlib import Path

sys.dont_write_bytecode = not sys.pycache_prefix  # a run as root must leave nothing in the checkout

from awx.service import Awx
from certificates import server_context
from control import Control
from echo import Echo
from git_host import GitHost
from ibm import Ibm
from packages import Packages
from proxy import Proxy
from relay import Relay
from server import listen

HOST = os.environ.get("DEPLOYER_HOST") or "127.0.0.1"
ADDRESSES = sorted({"127.0.0.1", HOST})


def id_and_payload(text: str) -> tuple[str, str]:
    secret_id, payload = text.split("=", 1)
    return secret_id, payload


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--port", type=int, default=0, help="default: a free one")
    common.add_argument("--detach", action="store_true", help="return once listening, and serve in the background")
    common.add_argument("--pid-file", type=Path)
    secure = argparse.ArgumentParser(add_help=False, parents=[common])
    secure.add_argument(
        "--tls", type=Path, metavar="DIR", help="serve HTTPS under DIR/ca.crt and ca.key, made if absent"
    )

    parser = argparse.ArgumentParser(description=__doc__)
    kinds = parser.add_subparsers(required=True, dest="kind")

    git = kinds.add_parser("git", parents=[secure], help="a Git host")
    git.add_argument("--root", type=Path, required=True, help="the folder that holds the repositories")
    git.add_argument("--token", help="the password of x-oauth-basic; without it every repository is public")
    git.set_defaults(make=lambda options: GitHost(options.root, options.token))

    ibm = kinds.add_parser("ibm", parents=[secure], help="IBM Cloud IAM and Secrets Manager")
    ibm.add_argument("--api-key", required=True)
    ibm.add_argument("--secret", type=id_and_payload, action="append", default=[], metavar="ID=PAYLOAD")
    ibm.set_defaults(make=lambda options: Ibm(options.api_key, dict(options.secret)))

    awx = kinds.add_parser("awx", parents=[secure], help="AWX")
    awx.add_argument("--token", required=True)
    awx.add_argument("--password", required=True, help="of the user admin")
    awx.set_defaults(make=lambda options: Awx(options.token, options.password))

    packages = kinds.add_parser("packages", parents=[secure], help="OLM's package server, for an APIService")
    packages.set_defaults(make=lambda _: Packages())

    echo = kinds.add_parser("http", parents=[secure], help="a server for testing HTTP clients")
    echo.set_defaults(make=lambda _: Echo())

    proxy = kinds.add_parser("proxy", parents=[common], help="a forward proxy")
    proxy.add_argument("--credentials", metavar="USER:PASSWORD")
    proxy.set_defaults(make=lambda options: Proxy(ADDRESSES, options.credentials), tls=None)

    relay = kinds.add_parser("relay", parents=[secure], help="a relay in front of a Kubernetes API server")
    relay.add_argument("--upstream", required=True, metavar="URL")
    relay.add_argument("--upstream-ca", type=Path, required=True, metavar="FILE")
    relay.set_defaults(make=lambda options: Relay(options.upstream, options.upstream_ca))

    return parser.parse_args()


def release_standard_streams() -> None:
    """A shell's $(...) returns only when nobody holds its pipe."""
    os.setsid()
    with open(os.devnull, "r+b") as null:
        for descriptor in range(3):
            os.dup2(null.fileno(), descriptor)


def main() -> None:
    options = parse_arguments()
    try:
        tls = server_context(options.tls, ADDRESSES) if options.tls else None
        servers = listen(ADDRESSES, options.port, Control(options.make(options)), tls)
    except OSError as error:
        sys.exit(f"{options.kind} stand-in: {error}")

    pid = os.fork() if options.detach else os.getpid()
    if pid == 0:
        release_standard_streams()
    else:
        if options.pid_file:
            options.pid_file.write_text(f"{pid}\n")
        print(f"{'https' if tls else 'http'}://{HOST}:{servers[0].server_address[1]}", flush=True)
        if options.detach:
            return

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for server in servers[1:]:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    servers[0].serve_forever()


if __name__ == "__main__":
    main()
