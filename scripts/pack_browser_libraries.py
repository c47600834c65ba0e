"""Rebuild assets/browser-libraries.tar.xz, which `diet site --live` unpacks. This needs npm.

python -m scripts.pack_browser_libraries
"""

import io
import subprocess
import tarfile
import tempfile
from pathlib import Path

from diet_core.course.live import LIBRARIES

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
    with tempfile.TemporaryDirectory() as folder, tarfile.open(LIBRARIES, "w:xz", preset=9) as out:
        for package, files in PACKAGES.items():
            command = ["npm", "pack", "--silent", package]
            name = subprocess.check_output(command, cwd=folder, text=True).strip()
            with tarfile.open(Path(folder, name)) as source:
                for target, path in files.items():
                    content = source.extractfile(f"package/{path}")
                    assert content
                    entry = tarfile.TarInfo(target)
                    entry.size = len(data := content.read())
                    out.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    main()
