"""Writing a bundle as a folder or a zip file: the engine, its test vectors, its scripts, and the form's files."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from workbench.base.files import sha256_of
from workbench.base.records import to_json
from workbench.base.version import __version__
from workbench.bundle.draft import FILES, Draft
from workbench.bundle.forms import LIBRARY_FORMS, FormName
from workbench.bundle.java import add_maven_project
from workbench.bundle.manifest import MANIFEST_FILE, EngineFacts, Manifest, Reading, Requirements
from workbench.bundle.mex import add_mex_function
from workbench.bundle.postprocessing import Postprocessing
from workbench.bundle.privacy import scrub_network
from workbench.bundle.python_package import add_package_modules, add_pyproject
from workbench.bundle.runtime_library import add_runtime_library
from workbench.bundle.triton import add_model_repository, manifest_copies, server_options
from workbench.bundle.unused import remove_unused
from workbench.bundle.vectors import VectorSources, write_vectors
from workbench.jobs.reporter import Reporter
from workbench.targets.backend import MODEL_FILE, load_backend
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.ort_cpu.spec import TARGET as ORT_CPU
from workbench.targets.registry import target_named
from workbench_resources import label, state

# The steps of each form, which each give their section of the README. Unused code goes once the form has added its
# own, and before it lists or copies the bundle's files.
_STEPS: dict[FormName, tuple[Callable[[Draft], str], ...]] = {
    "python": (add_package_modules, remove_unused, add_pyproject),
    "library": (remove_unused,),
    "mex": (add_mex_function, remove_unused),
    "triton": (remove_unused, add_model_repository),
    "java": (add_maven_project, remove_unused),
}


def write_archive(
    facts: EngineFacts,
    folder: Path,
    spec: EngineSpec,
    sources: VectorSources,
    path: Path,
    reporter: Reporter,
    postprocessing: Postprocessing | None = None,
) -> Manifest:
    """As `write_folder`, into a zip file that says nothing of when, where or by whom it was written."""
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch) / "bundle"
        manifest = write_folder(facts, folder, spec, sources, bundle, reporter, postprocessing)
        reporter.progress("Compressing")
        with zipfile.ZipFile(path, "w") as archive:
            for name in (MANIFEST_FILE, *manifest.files):
                entry = zipfile.ZipInfo(name)  # Dated 1980.
                entry.create_system, entry.external_attr = 3, 0o100644 << 16
                entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, (bundle / name).stat().st_size
                entry._compresslevel = 1  # type: ignore[attr-defined]  # Public from Python 3.13 on, and kept there.
                with (bundle / name).open("rb") as source, archive.open(entry, "w") as member:
                    shutil.copyfileobj(source, member, 2**20)
    return manifest


def write_folder(
    facts: EngineFacts,
    folder: Path,
    spec: EngineSpec,
    sources: VectorSources,
    bundle: Path,
    reporter: Reporter,
    postprocessing: Postprocessing | None = None,
) -> Manifest:
    """Make the folder `bundle` for the engine in `folder`. Without `postprocessing`, its outputs are plain values."""
    bundle.mkdir()
    reporter.progress("Recording test vectors")
    for path in folder.glob(f"{MODEL_FILE}*"):
        shutil.copyfile(path, bundle / path.name)
    # A C library has arrays of a fixed size, and so has every other target's engine.
    takes_any_length = facts.target == ORT_CPU.name and facts.form in ("python", "triton")
    vectors = write_vectors(bundle, sources, facts, takes_any_length=takes_any_length)
    self_test = vectors.self_test
    if vectors.of_any_length:
        facts = facts.changed(inputs=vectors.of_any_length.inputs, outputs=vectors.of_any_length.outputs)
    reporter.progress("Writing the bundle")
    answers = Reading()
    if postprocessing is not None:
        answers = postprocessing.write(bundle)
        facts = facts.changed(warnings=(*facts.warnings, *postprocessing.warnings))

    needs = load_backend(target_named(facts.target)).add_to_bundle(folder, spec, bundle, self_test.tolerance)
    for network in bundle.glob("*.onnx"):
        scrub_network(network)
    for_images = ("pillow",) if facts.preprocessing else ()
    packages = ("numpy", *for_images, *needs.python_packages)
    requires = Requirements(python_packages=packages, system=needs.system, machine=needs.machine)
    (bundle / "requirements.txt").write_text("\n".join(packages) + "\n", "utf-8", newline="\n")
    for script in (*FILES.glob("[!_]*.py"), Path(label.__file__), Path(state.__file__)):
        shutil.copyfile(script, bundle / script.name)
    library = needs.library
    if library is None and facts.form in LIBRARY_FORMS:
        library = add_runtime_library(bundle, facts, self_test.tolerance)

    draft = Draft(bundle, facts, answers, requires, self_test, library)
    first_sections, last_sections = [step(draft) for step in _STEPS[facts.form]], [needs.readme]
    if library is not None:
        (first_sections if facts.form in LIBRARY_FORMS else last_sections).append(library.readme)
    draft.write(
        "README.md",
        form_section="\n".join(filter(None, first_sections)),
        target_sections="\n".join(filter(None, reversed(last_sections))),
    )
    manifest = Manifest(
        **dict(facts),
        workbench_version=__version__,
        answers=answers,
        requires=requires,
        self_test=self_test,
        rebuildable=needs.rebuildable,
        shape_ranges=needs.shape_ranges,
        server_options=server_options(draft) if facts.form == "triton" else "",
        files={},
    )
    for path in manifest_copies(bundle):
        _write_manifest(path, manifest, sorted(file.name for file in path.parent.iterdir()))
    return _write_manifest(bundle / MANIFEST_FILE, manifest, draft.files)


def _write_manifest(path: Path, manifest: Manifest, files: list[str]) -> Manifest:
    manifest = manifest.changed(files={file: sha256_of(path.parent / file) for file in files})
    content = to_json(manifest.model_dump(mode="json"), first=("format", "format_version"))
    path.write_text(content, "utf-8", newline="\n")
    return manifest
