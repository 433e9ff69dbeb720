"""Each package imports only what it may and what it declares, and its README's example runs."""

import ast
import re
import sys
import tomllib
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "hoi-mask": set(),
    "hoi-encoder": set(),
    "hoi-hda": set(),
    "hoi-data": set(),
    "hoi-detect": {"hoi-data"},
    "hoi-model": {"hoi-mask", "hoi-encoder", "hoi-hda", "hoi-data"},
    "hoi-predict": {"hoi-model", "hoi-data"},
    "hoi-train": {"hoi-model", "hoi-data"},
    "dehoi-build": {"hoi-data"},
    "hoi-eval": {"hoi-data"},
}
MAY_IMPORT["hoi-cli"] = set(MAY_IMPORT)
FOLDERS = {name: ROOT / ("cli" if name == "hoi-cli" else f"packages/{name}") for name in MAY_IMPORT}
# Needed by what a package imports, for the parts that it uses.
INDIRECT = {"sentencepiece", "protobuf", "tensorboard", "torch-tb-profiler"}
# Extras may not be installed, and this one cannot then be told from its module's name.
EXTRA_PROVIDERS = {"mlflow": ["mlflow-skinny"]}


def imports(package):
    nodes = (
        node
        for file in (FOLDERS[package] / "src").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
    )
    modules = set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            )
            modules |= {name.split(".")[0] for name in names}
    modules -= {*sys.stdlib_module_names, package.replace("-", "_")}
    providers = {**packages_distributions(), **EXTRA_PROVIDERS}
    return {providers.get(module, [module])[0].lower().replace("_", "-") for module in modules}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_follow_the_design_and_are_declared(package):
    project = tomllib.loads((FOLDERS[package] / "pyproject.toml").read_text())["project"]
    extras = [line for extra in project.get("optional-dependencies", {}).values() for line in extra]
    declared = {re.match(r"[\w-]+", line)[0].lower() for line in project["dependencies"] + extras}
    imported = imports(package)
    assert imported & MAY_IMPORT.keys() <= MAY_IMPORT[package]
    assert imported == declared - INDIRECT
    assert (FOLDERS[package] / "src" / package.replace("-", "_") / "py.typed").exists()


def private_imports(source):
    """What a program takes from our libraries that their `__all__` does not offer."""
    nodes, used = list(ast.walk(ast.parse(source))), set()
    bound = {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            used |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            used |= {alias.name for alias in node.names if "." in alias.name}
            bound |= {alias.asname or alias.name: alias.name for alias in node.names}
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in bound:
            used.add(f"{bound[node.value.id]}.{node.attr}")
    return {
        f"{library}.{name}"
        for library, name in (dotted.split(".", 1) for dotted in used)
        if library.replace("_", "-") in MAY_IMPORT["hoi-cli"]
        and name not in import_module(library).__all__
    }


def test_private_imports_are_found_however_they_are_spelt():
    program = (
        "import hoi_data as data, hoi_data.files, os.path\n"
        "from hoi_data import Clip, cues\n"
        "from hoi_data.clips import Clip\n"
        "data.World, data.tables"
    )
    expected = {"hoi_data.files", "hoi_data.cues", "hoi_data.clips.Clip", "hoi_data.tables"}
    assert private_imports(program) == expected


def test_the_command_and_the_examples_import_only_public_names():
    files = [*ROOT.glob("cli/src/**/*.py"), *ROOT.glob("docs/examples/*.py")]
    found = {str(file.relative_to(ROOT)): private_imports(file.read_text()) for file in files}
    assert not {file: names for file, names in found.items() if names}


def run_readme(package, tiny_siglip, tmp_path, monkeypatch):
    """Gives the example's variables. The name `siglip` means a tiny one, so nothing downloads."""
    monkeypatch.setattr("hoi_model.pretrained.SIGLIP", str(tiny_siglip))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOI_CACHE", str(tmp_path / "cache"))
    readme = (FOLDERS[package] / "README.md").read_text()
    variables = {"__name__": "example"}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], variables)
    return variables


@pytest.mark.parametrize("package", sorted(MAY_IMPORT.keys() - {"hoi-cli"}))
def test_the_readme_example_runs(package, tiny_siglip, tmp_path, monkeypatch, capsys):
    run_readme(package, tiny_siglip, tmp_path, monkeypatch)
    assert capsys.readouterr().out


def test_the_siglip_example_prints_cosines(tiny_siglip, tmp_path, monkeypatch, capsys):
    example = run_readme("hoi-model", tiny_siglip, tmp_path, monkeypatch)
    texts = example["model"].embed_texts(["a red ball", "a blue box"])
    cosines = torch.cosine_similarity(example["video"], texts)
    printed = [float(number) for number in re.findall(r"-?\d\.\d+", capsys.readouterr().out)]
    assert printed == pytest.approx(cosines.tolist(), abs=1e-4)


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")]:
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
        for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
            target = page.parent / link if link else page
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}
            assert anchor in slugs, f"{page.name}: {link}#{anchor}"
