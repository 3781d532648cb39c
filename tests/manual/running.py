"""Runs a sample's blocks in order, as a reader would in a clone. docs/contributing.md has the conventions."""

import doctest
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.manual.pages import ROOT
from tests.web.runtimes import chromium, served

PATIENCE_SECONDS = 180
FIXED_PORTS = re.compile(r"\b(8000|8786)\b")  # of the manual's web server, and of Dask's scheduler
FILE_NAME = re.compile(r"(?:#|//|<!--) ([\w/]+\.(?:py|mjs|html|c))(?: -->)?\n")
PRINTING = re.compile(r"^ *(?:print|console\.log)\(.*?(?: +(?:#|//) (.*))?$", re.MULTILINE)
INTERPRETERS = {
    "python": [sys.executable, "-W", "error::UserWarning", "-"],
    "js": ["node", "--input-type=module"],
}


def run_sample(sample, folder):
    """`folder` gets a copy of the examples, and may already hold released files."""
    hosts = set(re.findall(r"\w+://([\w.-]+)", sample.code))
    assert hosts <= {"127.0.0.1"}, f"{sample} would reach {hosts}"
    shutil.copytree(ROOT / "examples", folder / "examples")
    with Reader(folder) as reader:
        for block in sample.blocks:
            try:
                reader.follow(block)
            except Exception as problem:
                problem.add_note(f"in the block at {block.page}:{block.line}")
                raise


def compare(shown, printed):
    """Spacing does not count, and three dots stand for anything."""
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    is_same = doctest.OutputChecker().check_output(shown, printed, flags)
    assert is_same, f"the page shows\n{shown}\nbut the sample printed\n{printed}"


def commented_output(code):
    """From the comments on the lines that print. One without a comment may print anything."""
    lines = "\n".join(comment or "..." for comment in PRINTING.findall(code))
    return re.sub(r"\.\.\.(\n\.\.\.)+", "...", lines)


class Reader(ExitStack):
    """Leaving it ends the servers that it started."""

    def __init__(self, folder):
        super().__init__()
        self.ports, self.folder = {}, folder
        # A download would fail at this proxy, which never listens.
        dead_end = self.enter_context(socket.socket())
        dead_end.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
        environment = os.environ | {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1"}
        environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment |= {"PYTHONUNBUFFERED": "1", "BROWSER": "true"}  # a browser that does nothing
        self.options = {"cwd": folder, "env": environment, "encoding": "utf-8"}

    def follow(self, block):
        code = FIXED_PORTS.sub(lambda port: self.free_port(port[0]), block.code)
        if name := FILE_NAME.match(code):
            (self.folder / name[1]).write_text(code, encoding="utf-8")
        if block.language == "html":
            assert name and block.output, "a page needs its file's name, and then the text that it shows"
            compare(block.output, self.text_of(self.folder / name[1]))
        elif name:
            assert block.output is None, "a file prints nothing until a command runs it"
        elif block.language in INTERPRETERS:
            printed = self.run(INTERPRETERS[block.language], code)
            compare(block.output or commented_output(code), printed)
        elif block.language == "sh":
            compare(block.output or "...", "".join(map(self.command, code.replace("\\\n", "").splitlines())))
        elif block.language == "console":
            assert code.startswith("$ ") and block.output is None, "commands start with $, above their output"
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
                compare(shown or "...", self.command(line))
        else:
            raise AssertionError(f"nothing runs {block.language!r}. Name the language, or list the block")

    def free_port(self, fixed):
        if fixed not in self.ports:
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                self.ports[fixed] = str(probe.getsockname()[1])
        return self.ports[fixed]

    def run(self, arguments, given=""):
        """Gives both of its streams, as a terminal shows them."""
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        ended = subprocess.run(arguments, input=given, timeout=PATIENCE_SECONDS, **output, **self.options)
        assert ended.returncode == 0, f"{arguments[-1]} failed:\n{ended.stdout}"
        return ended.stdout

    def command(self, line):
        if line.endswith("&") or "--serve" in line:
            return self.start_server(line.removesuffix("&"))
        return self.run(["sh", "-ec", line])

    def start_server(self, line):
        """It is ready once it has printed its address."""
        log = Path(self.enter_context(tempfile.TemporaryDirectory()), "log")
        with log.open("wb") as stream:
            output = {"stdout": stream, "stderr": stream, "stdin": subprocess.DEVNULL}
            server = subprocess.Popen(["sh", "-c", line], start_new_session=True, **output, **self.options)
        self.callback(_end, server)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "://127.0.0.1:" not in (printed := log.read_text("utf-8", errors="replace")):
            assert server.poll() is None and time.monotonic() < deadline, f"{line} did not start:\n{printed}"
            time.sleep(0.05)
        return printed

    def text_of(self, path):
        with chromium() as browser, served(path.parent) as url, browser.new_page() as page:
            page.goto(url + path.name)
            page.wait_for_function("document.body.innerText.trim()")
            return page.inner_text("body")


def _end(server):
    """With its children, such as Dask's workers."""
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()
