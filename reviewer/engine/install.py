"""Fetches an official Terraform or OpenTofu release into the engines folder."""

import hashlib
import shutil
import tempfile
import zipfile
from pathlib import Path

import httpx

from reviewer.engine.binaries import COMMANDS, TITLES, Engine, EngineError, version_of
from reviewer.planfile.platforms import this_platform
from reviewer.planfile.saved import VERSION, EngineName

RELEASES: dict[EngineName, str] = {
    "terraform": "https://releases.hashicorp.com/terraform",
    "opentofu": "https://github.com/opentofu/opentofu/releases/download",
}
MAX_DOWNLOAD_BYTES = 2**30


def install(name: EngineName, version: str, engines_dir: Path, *, mirror: str = "", sha256: str = "") -> Engine:
    """Install one version as `engines_dir`/NAME/VERSION/, wholly or not at all. Raises EngineError.

    `mirror` replaces the address in RELEASES. The zip must match the release's SHA256SUMS, and `sha256` if given.
    """
    version = version.removeprefix("v")
    if not VERSION.fullmatch(version):
        raise EngineError("Give an exact version, such as 1.11.5: a saved plan runs only on the one that made it.")
    command = COMMANDS[name]
    program = command + (".exe" if this_platform().startswith("windows") else "")
    engine = Engine(name, version, engines_dir / name / version / program)
    if engine.path.is_file():
        return engine
    release = f"{(mirror or RELEASES[name]).rstrip('/')}/{'v' if name == 'opentofu' else ''}{version}"
    package = f"{command}_{version}_{this_platform()}.zip"
    try:
        for folder in (engines_dir, engines_dir / name):
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
                folder.chmod(0o755)  # The engine may run as another user.
        with tempfile.TemporaryDirectory(dir=engines_dir, prefix=".draft-") as temporary:
            draft = Path(temporary)
            listed = _listed_checksum(_download(release, f"{command}_{version}_SHA256SUMS", draft), package)
            with _download(release, package, draft).open("rb") as file:
                actual = hashlib.file_digest(file, "sha256").hexdigest()
            if {listed, sha256.lower() or listed} != {actual}:
                raise EngineError(f"{package} has the checksum {actual}, not the expected one. Nothing was installed.")
            unpacked = _extract(draft / package, program, draft / version)
            if version_of(unpacked.absolute()) != version:
                raise EngineError(f"{package} does not run here as {TITLES[name]} {version}. Nothing was installed.")
            try:
                unpacked.parent.rename(engine.path.parent)
            except OSError:
                # Another install of the same version may just have won.
                if not engine.path.is_file():
                    raise
    except OSError as error:
        raise EngineError(f"Could not install into {engines_dir}: {error.strerror}. Nothing was installed.") from error
    return engine


def _download(release: str, filename: str, folder: Path) -> Path:
    try:
        with httpx.stream("GET", f"{release}/{filename}", follow_redirects=True, timeout=60) as response:
            if response.status_code != httpx.codes.OK:
                raise EngineError(
                    f"{response.url.host} answered {response.status_code} for {filename}. Nothing was installed. "
                    "Check that this version was released."
                )
            with (folder / filename).open("wb") as file:
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    if file.tell() > MAX_DOWNLOAD_BYTES:
                        raise EngineError(f"{filename} is larger than any release. Nothing was installed.")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise EngineError(f"Could not download {filename}: {error}. Nothing was installed.") from error
    return folder / filename


def _listed_checksum(sums: Path, package: str) -> str:
    for line in sums.read_text(errors="replace").splitlines():
        if line.split()[1:] == [package]:
            return line.split()[0].lower()
    raise EngineError(f"The release lists no checksum for {package}. Nothing was installed.")


def _extract(package: Path, program: str, folder: Path) -> Path:
    folder.mkdir()
    try:
        with (
            zipfile.ZipFile(package) as archive,
            archive.open(program) as source,
            (folder / program).open("wb") as copy,
        ):
            shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, KeyError) as error:
        raise EngineError(f"{package.name} is not a zip that holds {program}. Nothing was installed.") from error
    for path in (folder, folder / program):
        path.chmod(0o755)
    return folder / program
