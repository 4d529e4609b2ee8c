"""A bundle as a package that pip installs."""

from workbench.bundle.draft import Draft
from workbench.bundle.manifest import MANIFEST_FILE


def add_package_modules(draft: Draft) -> str:
    draft.write("__init__.py")
    draft.write("__main__.py")
    return draft.text("python.md")


def add_pyproject(draft: Draft) -> str:
    """It lists every file, and has no section of the README."""
    files = sorted({*draft.files, MANIFEST_FILE, "README.md", "pyproject.toml"})
    draft.write("pyproject.toml", files=files, requirements=draft.requires.python_packages)
    return ""
