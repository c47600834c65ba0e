"""Rebuild assets/browser-libraries.tar.xz, which `diet site --live` unpacks. This needs npm.

python -m scripts.pack_browser_libraries
"""

import io
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from diet_core.course.live import LIBRARIES
from diet_core.utils.paths import ROOT

# Each package's files, by their names in the site. Some servers know no type for “.mjs”.
PACKAGES = {
    "onnxruntime-web@1.31.1": {
        "wasm.js": "dist/ort.wasm.bundle.min.mjs",
        "wasm.wasm": "dist/ort-wasm-simd-threaded.wasm",
        "webgpu.js": "dist/ort.jspi.bundle.min.mjs",
        "webgpu.wasm": "dist/ort-wasm-simd-threaded.jspi.wasm",
    },
    "@huggingface/tokenizers@0.2.0": {
        "tokenizers.js": "dist/tokenizers.min.mjs",
        "tokenizers-LICENSE.txt": "LICENSE",
    },
    "fflate@0.8.2": {"fflate.js": "esm/browser.js", "fflate-LICENSE.txt": "LICENSE"},
}


def main() -> None:
    # ONNX Runtime's package names its licence, which is also ours, but does not hold the text.
    mit = (ROOT / "LICENSE").read_text("utf-8")
    notice = re.sub("Copyright .*", "Copyright (c) Microsoft Corporation", mit, count=1)
    contents = {"onnxruntime-LICENSE.txt": notice.encode()}
    with tempfile.TemporaryDirectory() as folder:
        for package, files in PACKAGES.items():
            command = ["npm", "pack", "--silent", package]
            name = subprocess.check_output(command, cwd=folder, text=True).strip()
            shutil.unpack_archive(Path(folder, name), Path(folder, package))
            for target, path in files.items():
                contents[target] = Path(folder, package, "package", path).read_bytes()
    with tarfile.open(LIBRARIES, "w:xz", preset=9) as archive:
        for name, content in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


if __name__ == "__main__":
    main()
