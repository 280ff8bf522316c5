"""Stand-ins for the registries of npm, PyPI, crates, Go and Maven, and for a git host, over HTTPS.

Each offers one package, `greeting`. Run it in a folder that holds `cert.pem`, `key.pem` and `git/`.
"""

import base64
import hashlib
import http.server
import io
import json
import os
import pathlib
import ssl
import subprocess
import sys
import tarfile
import zipfile

DEBIAN_MAVEN = pathlib.Path("/usr/share/maven-repo")


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def npm():
    manifest = {"name": "greeting", "version": "1.0.0", "bin": {"greet": "greet.js"}}
    program = "#!/usr/bin/env node\nconsole.log('hello')\n"
    package = tarball({"package/package.json": json.dumps(manifest), "package/greet.js": program})
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()
    version = {**manifest, "dist": {"tarball": "https://npm.test/greeting.tgz", "integrity": integrity}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {"npm.test/greeting": json.dumps(listing), "npm.test/greeting.tgz": package}


def pypi():
    name = "greeting-1.0-py3-none-any.whl"
    wheel = zipped({
        "greeting.py": "TEXT = 'hello'\n",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greeting-1.0.dist-info/RECORD": "greeting.py,,\n",
    })
    link = f"https://files.pypi.test/{name}#sha256={hashlib.sha256(wheel).hexdigest()}"
    return {"pypi.test/simple/greeting/": f'<!DOCTYPE html><a href="{link}">{name}</a>', f"files.pypi.test/{name}": wheel}


def crates():
    crate = tarball({
        "greeting-1.0.0/Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\nedition = "2021"\n',
        "greeting-1.0.0/build.rs": 'fn main() { println!("cargo:rustc-env=TEXT=hello"); }\n',
        "greeting-1.0.0/src/lib.rs": 'pub const TEXT: &str = env!("TEXT");\n',
    })
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    return {
        "index.crates.test/config.json": json.dumps({"dl": "https://static.crates.test"}),
        "index.crates.test/gr/ee/greeting": json.dumps(entry),
        "static.crates.test/greeting/1.0.0/download": crate,
    }


def go():
    module = "module code.test/greeting\n"
    source = 'package greeting\n\nconst Text = "hello"\n'
    folder = "code.test/greeting@v1.0.0"
    versions = "go.test/code.test/greeting/@v"
    return {
        f"{versions}/list": "v1.0.0\n",
        f"{versions}/v1.0.0.info": json.dumps({"Version": "v1.0.0"}),
        f"{versions}/v1.0.0.mod": module,
        f"{versions}/v1.0.0.zip": zipped({f"{folder}/go.mod": module, f"{folder}/greeting.go": source}),
    }


def maven():
    coordinates = "<groupId>stand.in</groupId><artifactId>greeting</artifactId><version>1.0</version>"
    stem = "maven.test/stand/in/greeting/1.0/greeting-1.0"
    return {
        f"{stem}.pom": f"<project><modelVersion>4.0.0</modelVersion>{coordinates}</project>",
        f"{stem}.jar": zipped({"greeting.txt": "hello\n"}),
    }


FILES = {**npm(), **pypi(), **crates(), **go(), **maven(), "files.test/greeting.txt": "hello\n"}
REDIRECTS = {"download.test/latest": "https://files.test/greeting.txt"}


def content_of(address):
    if address.endswith(".sha1"):
        content = content_of(address.removesuffix(".sha1"))
        return content and hashlib.sha1(content).hexdigest().encode()
    if address in FILES:
        content = FILES[address]
        return content.encode() if isinstance(content, str) else content
    host, _, path = address.partition("/")
    if host == "maven.test" and (DEBIAN_MAVEN / path).is_file():
        return (DEBIAN_MAVEN / path).read_bytes()
    return None


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        host = self.headers["Host"].removesuffix(":443")
        address = host + self.path
        if host == "git.test":
            self.send(200, *self.git(body))
        elif address in REDIRECTS:
            self.send(302, {"Location": REDIRECTS[address]}, b"")
        elif content := content_of(address):
            kind = "text/html" if address.endswith("/") else "application/octet-stream"
            self.send(200, {"Content-Type": kind, "Cache-Control": "max-age=600"}, content)
        else:
            self.send(404, {}, b"")

    do_GET = do_HEAD = do_POST = answer

    def git(self, body):
        path, _, query = self.path.partition("?")
        request = {
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROJECT_ROOT": os.path.abspath("git"),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REMOTE_USER": "developer",
            "REQUEST_METHOD": self.command,
        }
        reply = subprocess.run(["git", "http-backend"], input=body, env=os.environ | request, stdout=subprocess.PIPE)
        head, _, content = reply.stdout.partition(b"\r\n\r\n")
        return dict(line.split(": ", 1) for line in head.decode().splitlines()), content

    def send(self, status, headers, content):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


server = http.server.ThreadingHTTPServer((sys.argv[1], 443), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
print("ready", flush=True)
server.serve_forever()
