"""Files that a board offers as buttons, by their labels. See static/following.js."""

import base64


def board_file(name: str, content: bytes) -> dict[str, str]:
    """Return a file that travels with the board."""
    return {"name": name, "content": base64.b64encode(content).decode()}


def run_download(run_id: str, kind: str) -> dict[str, str]:
    """Return one of a run's files, which is fetched only when it is asked for."""
    return {"run": run_id, "kind": kind}
