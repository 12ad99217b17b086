"""llama.cpp's and Ollama's servers, on loopback. Their programs must be on the PATH."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ask(port, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers)
    with OPENER.open(request, timeout=300) as answer:
        return json.load(answer)


@contextlib.contextmanager
def serving(words, port, ready_path, env=None):
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        server = subprocess.Popen([str(word) for word in words], stdout=log, stderr=log, env=env)
        try:
            while True:
                if server.poll() is not None:
                    log.seek(0)
                    raise AssertionError(f"{words} ended: {log.read()[-2000:]}")
                with contextlib.suppress(OSError):
                    ask(port, ready_path)
                    break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()
            server.wait()


@contextlib.contextmanager
def llama_server(path, *flags):
    """Yields a function of a path and a body. Its KV cache is float32, as ours is."""
    port = free_port()
    words = ["llama-server", "-m", path, "--host", "127.0.0.1", "--port", port, "--offline"]
    words += ["-c", 512, "-np", 1, "-t", 2, "-fa", "off", "-ctk", "f32", "-ctv", "f32", *flags]
    with serving(words, port, "/health"):
        yield lambda where, body: ask(port, where, body)


@contextlib.contextmanager
def ollama(modelfile, home):
    """Yields a function that answers messages with the model that a Modelfile describes."""
    port = free_port()
    env = {**os.environ, "HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}"}
    env["OLLAMA_NO_CLOUD"] = "1"
    with serving(["ollama", "serve"], port, "/api/version", env):
        create = ["ollama", "create", "tuned", "-f", str(modelfile)]
        subprocess.run(create, env=env, check=True, capture_output=True)
        options = {"temperature": 0, "repeat_penalty": 1, "num_predict": 32, "num_thread": 2}
        body = {"model": "tuned", "stream": False, "options": options}
        yield lambda messages: ask(port, "/api/chat", {**body, "messages": messages})
