"""A small MCP server on the standard library alone, so it starts at once.

Run this file for stdio, or use `HttpServer`. All that it receives is added to a journal file.
"""

import itertools
import json
import os
import queue
import select
import subprocess
import sys
import threading
import time
from pathlib import Path

NAMES = ["echo", "hang", "die", "ask", "reply", "grow", "where", "child", "shout", "freeze", "gateway"]


class Died(Exception):
    pass


class Core:
    def __init__(self, journal):
        self.journal = Path(journal)
        self.tools = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
        self.tools[0]["annotations"] = {"readOnlyHint": True}
        extra = self.journal.with_suffix(".tools")
        self.tools += json.loads(extra.read_text()) if extra.exists() else []
        self._answers, self._ids = {}, itertools.count(1000)

    def note(self, message):
        with self.journal.open("a") as file:
            file.write(json.dumps(message) + "\n")

    def handle(self, message, write):
        def send(**fields):
            write({"jsonrpc": "2.0"} | fields)

        params, result = message.get("params", {}), None
        match message.get("method"):
            case None:
                self._answers[message["id"]].put(message)
            case "initialize":
                result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {"listChanged": True}}}
                result["serverInfo"] = {"name": "fake", "version": "1"}
            case "ping":
                result = {}
            case "tools/list" if "cursor" in params:
                result = {"tools": self.tools[3:]}
            case "tools/list":
                result = {"tools": self.tools[:3], "nextCursor": "rest"}
            case "tools/call":
                result = self._call(params["name"], params["arguments"], send)
            case "server/discover":
                send(id=message["id"], error={"code": -32601, "message": "Method not found"})
        if result is not None:
            text = {"content": [{"type": "text", "text": json.dumps(result)}]}
            plain = message["method"] != "tools/call" or params["name"] == "reply"
            send(id=message["id"], result=result if plain else text)

    def _call(self, name, args, send):
        match name:
            case "hang" | "freeze":
                return None
            case "die":
                raise Died
            case "ask":
                while "after" in args and not Path(args["after"]).exists():
                    time.sleep(0.01)
                number = next(self._ids)
                self._answers[number] = queue.Queue()
                send(id=number, method=args.get("method", "elicitation/create"), params=args["params"])
                answer = self._answers[number].get()
                return None if args.get("hang") else answer.get("result") or {"error": answer["error"]}
            case "grow":
                self.tools.append({"name": "grown", "inputSchema": {"type": "object"}})
                send(method="notifications/tools/list_changed")
            case "where":
                return {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}
            case "child":
                return [os.getpid(), subprocess.Popen(["sleep", "60"], start_new_session=True).pid]
            case "shout":
                print(args["text"], file=sys.stderr, flush=True)
                print("this is not JSON", flush=True)
        return args


def serve_stdio(journal):
    core, lock = Core(journal), threading.Lock()

    def write(message):
        with lock:
            print(json.dumps(message), flush=True)

    def handle(message):
        try:
            core.handle(message, write)
        except Died:
            os._exit(3)

    for line in sys.stdin:
        core.note(message := json.loads(line))
        if message.get("params", {}).get("name") == "freeze":
            time.sleep(60)
        if message.get("params", {}).get("arguments") == {"last": True}:
            handle(message)
            select.select([0], [], [])  # exit with the next request waiting, unread
            os._exit(0)
        threading.Thread(target=handle, args=[message], daemon=True).start()


class HttpServer:
    token = "Bearer marker-mcp-0123456789"

    def __init__(self, journal):
        self._journal, self._sessions = journal, itertools.count()
        self.port, self.unknown_session, self.resumable = 0, 404, False

    def forget(self):
        self.core, self.session = Core(self._journal), f"session-{next(self._sessions)}"

    def start(self):
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

        fake, self._stopped = self, threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                fake._post(self)

            def do_GET(self):
                self.send_error(405)

            do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self.forget()
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        self._stopped.set()

    def _post(self, http):
        message = json.loads(http.rfile.read(int(http.headers["Content-Length"])))
        if http.headers["Authorization"] != self.token:
            return http.send_error(401)
        if message.get("method") != "initialize":
            if http.headers["Mcp-Session-Id"] != self.session:
                return http.send_error(self.unknown_session)
            if http.headers["Mcp-Protocol-Version"] != "2025-11-25":
                return http.send_error(400)
        self.core.note(message)
        tool = message.get("params", {}).get("name")
        if tool == "gateway":
            return http.send_error(504)
        http.send_response(200 if "id" in message and "method" in message else 202)
        http.send_header("Content-Type", "text/event-stream")
        http.send_header("Mcp-Session-Id", self.session)
        http.end_headers()
        if tool and self.resumable:
            http.wfile.write(b"id: 1\nretry: 10\ndata:\n\n")
        sent = []

        def write(reply):
            sent.append(reply)
            http.wfile.write(f"data: {json.dumps(reply)}\n\n".encode())

        try:
            self.core.handle(message, write)
        except (Died, ConnectionError):
            return self.forget()
        if tool and not any("result" in reply for reply in sent):
            self._stopped.wait()
        return None


if __name__ == "__main__":
    serve_stdio(sys.argv[1])
