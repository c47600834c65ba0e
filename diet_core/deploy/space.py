"""Assemble a Hugging Face Space from this copy of the package, and upload it."""

import shutil
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import SpaceCard, SpaceCardData, SpaceHardware
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id

from diet_core.course.commands import build_site
from diet_core.course.site import DATA_FOLDER, LIVE_FOLDER
from diet_core.records.model_names import DEFAULT_MODEL
from diet_core.utils.atomic_files import atomic_folder
from diet_core.utils.errors import DietError, first_line
from diet_core.utils.paths import APP, ASSETS, IS_INSTALLED, PACKAGE, ROOT

_FOLDERS = {"app": APP, "assets": ASSETS, "diet_core": PACKAGE}
# ZeroGPU's limit applies to every Space, since its owner can switch to ZeroGPU at any time.
_ZERO_GPU_TORCH = "torch<2.12"
_APP_PY = """from app.server import build, serve

demo = build()

if __name__ == "__main__":
    serve(demo)
"""
# The only kind that a free account can create. Even a CPU Space needs a paid plan.
_FREE_HARDWARE = "zero-a10g"
_HEADERS_FOR_THREADS = {
    "cross-origin-embedder-policy": "require-corp",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "cross-origin",  # so that the Hub's page may frame it
}
_SUMMARY = "Watch a vision-language model forget a concept"


@dataclass(frozen=True)
class HubSpace:
    """A Hugging Face Space to create or update."""

    name: str
    hardware: str | None = None  # None keeps an existing Space's, and gives a new one ZeroGPU
    is_private: bool = False
    may_exist: bool = False
    password: str = field(default="", repr=False)
    is_static: bool = False

    def __post_init__(self) -> None:
        try:
            validate_repo_id(self.name if "/" in self.name else "")
        except HFValidationError:
            raise DietError(f"“{self.name}” is not a Space's name. Write OWNER/NAME.") from None
        if self.is_static and self.hardware:
            raise DietError("A static Space has no hardware. Leave out --hardware or --static.")
        kinds = [kind.value for kind in SpaceHardware]
        if self.hardware not in (None, *kinds):
            raise DietError(
                f"There is no hardware {self.hardware}. Choose from {', '.join(kinds)}."
            )

    def describe(self, folder: Path) -> str:
        """Return a line on what would be uploaded, and where to."""
        sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
        files = f"{self.name}: {len(sizes)} files, {sum(sizes) / 1e6:.0f} MB"
        if self.is_static:
            return f"{files}. A static Space cannot have a password."
        hardware = self.hardware or ("its present hardware" if self.may_exist else _FREE_HARDWARE)
        unchanged = "Its password, if any, stays." if self.may_exist else "It has no password."
        password_note = "Its password is set from DIET_PASSWORD." if self.password else unchanged
        return f"{files}, on {hardware}. {password_note}"

    def upload(self, folder: Path) -> str:
        """Upload an assembled folder, and return a line with the Space's address."""
        hub = huggingface_hub.HfApi()
        if not huggingface_hub.get_token():
            raise DietError(
                "Log in with `hf auth login`, or set HF_TOKEN to a token that can write."
            )
        try:
            exists = hub.repo_exists(self.name, repo_type="space")
            if exists and not self.may_exist:
                raise DietError(f"{self.name} already exists. Add --update to replace its app.")
            # If an app's Space became static, it would show its password to every visitor.
            if exists and (hub.space_info(self.name).sdk == "static") != self.is_static:
                kind = "an app" if self.is_static else "a static site"
                raise DietError(f"{self.name} is {kind}, and stays one. Choose another name.")
            if not exists:
                self._create(hub)
            elif self.is_private:
                hub.update_repo_settings(self.name, repo_type="space", private=True)
            if self.password:  # before the files, so that the page is never open without it
                hub.add_space_secret(self.name, "DIET_PASSWORD", self.password)
            replaced_folders = [DATA_FOLDER, LIVE_FOLDER] if self.is_static else _FOLDERS
            hub.upload_folder(
                repo_id=self.name,
                repo_type="space",
                folder_path=folder,
                delete_patterns=[f"{name}/*" for name in replaced_folders],
                commit_message="Deploy DIET Lab",
            )
            if exists and self.hardware:
                hub.request_space_hardware(self.name, SpaceHardware(self.hardware))
        except DietError:
            raise
        except Exception as error:  # the Hub's client and its HTTP library have errors of their own
            cause = getattr(error, "server_message", None) or first_line(error)
            raise DietError(f"The Space could not be deployed: {cause}") from error
        return f"Uploaded. The Space builds for some minutes at {hub.endpoint}/spaces/{self.name}"

    def _create(self, hub: huggingface_hub.HfApi) -> None:
        private = self.is_private or None
        if self.is_static:
            hub.create_repo(self.name, repo_type="space", space_sdk="static", private=private)
            return
        hardware = self.hardware or _FREE_HARDWARE
        try:
            hub.create_repo(
                self.name,
                repo_type="space",
                space_sdk="gradio",
                space_hardware=SpaceHardware(hardware),
                private=private,
            )
        except HfHubHTTPError as error:
            if hardware == _FREE_HARDWARE or error.response.status_code not in (402, 403):
                raise
            raise DietError(
                f"The Hub refused a Space on {hardware} ({error.server_message}). That hardware "
                f"needs a paid plan. A free account can use --hardware {_FREE_HARDWARE}."
            ) from error


def assemble_space(folder: Path) -> None:
    """Write a Space's files into a new folder."""
    with atomic_folder(folder) as draft:
        ignored = shutil.ignore_patterns("__pycache__", ".*")
        for name, source in _FOLDERS.items():
            shutil.copytree(source, draft / name, ignore=ignored)
        version = metadata.version("gradio")
        card = _card(sdk="gradio", sdk_version=version, python_version="3.12", app_file="app.py")
        texts = {"app.py": _APP_PY, "README.md": card, **_requirements_and_licence()}
        for name, text in texts.items():
            (draft / name).write_text(text, encoding="utf-8")


def assemble_static_space(folder: Path, is_live: bool) -> None:
    """Write the course's site into a new folder, as a Space."""
    with atomic_folder(folder) as draft:
        build_site(draft, is_live)
        headers = {"custom_headers": _HEADERS_FOR_THREADS} if is_live else {}
        card = _card(sdk="static", app_file="index.html", **headers)
        (draft / "README.md").write_text(card, "utf-8")


def _requirements_and_licence() -> dict[str, str]:
    if IS_INSTALLED:
        package = metadata.distribution("diet-lab")
        requirements = [line for line in package.requires or [] if "extra ==" not in line]
        licence = package.read_text("licenses/LICENSE") or ""
    else:
        requirements = (ROOT / "requirements.txt").read_text("utf-8").splitlines()
        licence = (ROOT / "LICENSE").read_text("utf-8")
    return {"requirements.txt": "\n".join([*requirements, _ZERO_GPU_TORCH, ""]), "LICENSE": licence}


def _card(**runtime: Any) -> str:
    front_matter = SpaceCardData(
        title="DIET Lab",
        short_description=_SUMMARY,
        license="mit",
        models=[DEFAULT_MODEL],
        **runtime,
    )
    text = f"# DIET Lab\n\n{_SUMMARY}, with no pictures of anything else. Start with lesson 1.\n"
    return str(SpaceCard(f"---\n{front_matter.to_yaml()}\n---\n\n{text}"))
