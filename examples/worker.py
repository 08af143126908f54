#!/usr/bin/env python3
"""Claims tasks over HTTP and JSON. It needs only the standard library and POSTRIDER_TOKEN.

    worker.py [QUEUE]
"""
import base64
import http.client
import json
import os
import ssl
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid

LEASE_SECONDS = 30
TOKEN = os.environ["POSTRIDER_TOKEN"].strip()


def work(task, lease_lost):
    """Put your own work here, and give it up once `lease_lost` is set. It returns the result, or raises."""
    numbers = json.loads(task["dataJson"] or "[]")
    return f"{task['subject']}: {sum(numbers)}"


class Refusal(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code


def hub_in(token):
    """A token is "prt_" and JSON in base64url. It says where the hub is, and holds the hub's CA."""
    hub = json.loads(base64.urlsafe_b64decode(token[len("prt_"):] + "=="))
    base = hub.get("url") or f"{'http' if hub['pin'].get('plain') else 'https'}://{hub['address']}"
    # A reverse proxy shows a certificate of its own.
    authorities = None if "url" in hub else b"".join(base64.b64decode(one) for one in hub["pin"]["ca"])
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=authorities or None))
    is_loopback = urllib.parse.urlsplit(base).hostname in ("localhost", "127.0.0.1", "::1")
    return base, urllib.request.build_opener(tls, urllib.request.ProxyHandler({} if is_loopback else None))


BASE, OPENER = hub_in(TOKEN)


def call(method, **fields):
    """Repeats the call while the hub is away. Each call that this worker makes is safe to repeat."""
    headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json", "user-agent": "postrider-worker"}
    request = urllib.request.Request(f"{BASE}/postrider.v1.TaskService/{method}", json.dumps(fields).encode(), headers)
    while True:
        try:
            with OPENER.open(request, timeout=60) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code != 429 and error.code < 502:
                is_ours = error.headers.get_content_type() == "application/json"
                raise Refusal(**json.load(error)) if is_ours else error
            cause = error
        except (OSError, http.client.HTTPException) as error:
            cause = error
        print(f"{method} will be tried again: {cause}", file=sys.stderr)
        time.sleep(1)


def keep(lease, done, lost):
    try:
        while not done.wait(LEASE_SECONDS / 3):
            call("RenewLease", **lease)
    except Refusal:
        lost.set()


def attempt(task, lease):
    done, lost = threading.Event(), threading.Event()
    threading.Thread(target=keep, args=(lease, done, lost), daemon=True).start()
    try:
        call("CompleteTask", result=work(task, lost), **lease)
    except Exception as error:
        try:
            call("FailTask", reason=str(error) or repr(error), **lease)
        except Refusal as refusal:
            # "aborted" says that the lease is gone, and the task may be another worker's by now.
            if refusal.code != "aborted":
                raise
    finally:
        done.set()


def main(queue="tasks"):
    while True:
        # The wait is short enough for a proxy that cuts idle connections. With the key, a repeat gets the same task.
        claim = call("ClaimTask", queue=queue, wait="20s", ttl=f"{LEASE_SECONDS}s", idempotencyKey=str(uuid.uuid4()))
        if "task" in claim:
            attempt(claim["task"], {"taskId": claim["task"]["id"], "lease": claim["lease"]})


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Refusal as refusal:
        sys.exit(str(refusal))
