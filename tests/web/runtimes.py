"""Runs JavaScript on a bundle, in Node or in Chromium.

A script is the body of an async function. It sees the bundle's module as `kernlet`, and also `data`.
"""

import json
import shutil
import subprocess
import threading
from contextlib import contextmanager

import numpy as np

from kernlet.exporters.web.serving import bundle_server

CHROMIUM_FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"),
    *("--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
    "--enable-unsafe-webgpu",  # gives a software adapter where there is no GPU
]
PREDICT = """
const model = await kernlet.load(data.options), results = [];
for (const inputs of data.calls) {
  const typed = inputs.map(({ data, shape }) => ({ data: Float64Array.from(data), shape }));
  const outputs = await model.predict(typed);
  results.push(outputs.map((output) => ({ ...output, data: Array.from(output.data) })));
}
model.dispose();
return { results, backend: model.backend, threads: model.threads, variant: model.variant };
"""


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium")
    assert path, "these tests need chromium on PATH"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser


@contextmanager
def served(folder):
    """The folder's URL."""
    with bundle_server(folder, 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def in_node(folder, script, data=None, module="kernlet.mjs"):
    """The script also has to let Node exit."""
    source = f"""
    import * as kernlet from {json.dumps((folder.resolve() / module).as_uri())};
    import {{ json }} from "node:stream/consumers";
    const data = await json(process.stdin);
    console.log(JSON.stringify(await (async () => {{ {script} }})()));"""
    command = ["node", "--input-type=module", "--eval", source]
    return json.loads(subprocess.check_output(command, input=json.dumps(data), text=True, timeout=120))


def in_page(browser, folder, script, data=None):
    with served(folder) as url, browser.new_page() as page:
        page.goto(url + "manifest.json" if (folder / "manifest.json").exists() else url)
        function = f"""async (text) => {{
            const kernlet = await import("./kernlet.mjs"), data = JSON.parse(text);
            return JSON.stringify(await (async () => {{ {script} }})());
        }}"""
        return json.loads(page.evaluate(function, json.dumps(data)))


def predictions(run, folder, *calls, **options):
    """Each call's outputs by name, and how the model ran."""
    plain = [[{"data": x.ravel().tolist(), "shape": x.shape} for x in inputs] for inputs in calls]
    answer = run(folder, PREDICT, {"calls": plain, "options": {"backend": "wasm", **options}})
    results = [
        {output["name"]: np.reshape(output["data"], output["shape"]) for output in outputs}
        for outputs in answer.pop("results")
    ]
    return results, answer
