"""A web app operator: each WebApp becomes a Deployment and a Service."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def reconcile(request: dict[str, Any]) -> dict[str, Any]:
    name, spec = request["object"]["metadata"]["name"], request["object"]["spec"]
    pods = {"name": name, "image": spec["image"], "port": spec["port"]}
    live = request["prepared"].get("children", {}).get("deployment", {}).get(name, {})
    available = live.get("status", {}).get("availableReplicas", 0)
    ready = {"type": "Ready", "status": str(available >= spec["replicas"])}
    return {
        "resources": [
            {"type": "deployment", "fields": pods | {"replicas": spec["replicas"]}},
            {"type": "service", "fields": {"name": name, "port": spec["port"]}},
        ],
        "status": {"availableReplicas": available, "conditions": [ready]},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reconcile(request)).encode())


ThreadingHTTPServer(("", 8000), Handler).serve_forever()
