"""Writing a bundle."""

import shutil
import tempfile
import zipfile
from pathlib import Path

import jinja2

from workbench.bundle.manifest import MANIFEST_FILE, EngineFacts, Manifest, Requirements, SelfTest
from workbench.bundle.vectors import VectorSources, write_vectors
from workbench.files import sha256_of
from workbench.jobs.reporter import Reporter
from workbench.network.tensors import shape_text
from workbench.records import Record, to_json
from workbench.targets.backend import MODEL_FILE, EngineSettings, load_backend
from workbench.targets.registry import target_named
from workbench.version import __version__
from workbench_resources import RESOURCES

_TEMPLATES = RESOURCES / "bundle"


def write_archive(
    facts: EngineFacts,
    folder: Path,
    settings: EngineSettings[Record],
    sources: VectorSources,
    path: Path,
    reporter: Reporter,
) -> Manifest:
    """As `write_folder`, into a zip file."""
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch) / "bundle"
        manifest = write_folder(facts, folder, settings, sources, bundle, reporter)
        reporter.progress("Compressing")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            for name in (MANIFEST_FILE, *manifest.files):
                archive.write(bundle / name, name)
    return manifest


def write_folder(
    facts: EngineFacts,
    folder: Path,
    settings: EngineSettings[Record],
    sources: VectorSources,
    bundle: Path,
    reporter: Reporter,
) -> Manifest:
    """Make the folder `bundle` for the engine in `folder`."""
    bundle.mkdir()
    reporter.progress("Recording test vectors")
    for path in folder.glob(f"{MODEL_FILE}*"):
        shutil.copyfile(path, bundle / path.name)
    self_test = write_vectors(bundle, sources, facts.batch, facts.precision)
    reporter.progress("Writing the bundle")
    needs = load_backend(target_named(facts.target)).add_to_bundle(folder, settings, bundle, self_test.tolerance)
    for_images = ("pillow",) if facts.preprocessing else ()
    requires = Requirements(python_packages=("numpy", *for_images, *needs.python_packages), system=needs.system)
    (bundle / "requirements.txt").write_text("\n".join(requires.python_packages) + "\n", "utf-8")
    for script in ("run.py", "pictures.py") if for_images else ("run.py",):
        shutil.copyfile(_TEMPLATES / script, bundle / script)
    (bundle / "README.md").write_text(_readme(facts, requires, self_test, needs.readme), "utf-8")

    paths = sorted((path for path in bundle.rglob("*") if path.is_file()), key=Path.as_posix)
    manifest = Manifest(
        **dict(facts),
        workbench_version=__version__,
        requires=requires,
        self_test=self_test,
        rebuildable=needs.rebuildable,
        shape_ranges=needs.shape_ranges,
        files={path.relative_to(bundle).as_posix(): sha256_of(path) for path in paths},
    )
    (bundle / MANIFEST_FILE).write_text(
        to_json(manifest.model_dump(mode="json"), first=("format", "format_version")), "utf-8"
    )
    return manifest


def _readme(facts: EngineFacts, requires: Requirements, self_test: SelfTest, target_sections: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["shape"] = shape_text
    environment.filters["code"] = lambda name: "`" + " ".join(name.split()).replace("`", "'").replace("|", r"\|") + "`"
    return environment.get_template("README.md.jinja").render(
        engine=facts, requires=requires, self_test=self_test, target_sections=target_sections
    )
