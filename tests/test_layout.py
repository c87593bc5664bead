"""Rules of the layout that the import linter cannot state."""

import ast
import re
from collections import Counter
from pathlib import Path

from forecasting.config.key_effects import KEY_EFFECTS
from forecasting.pipeline import Pipeline

PACKAGE = Path(__file__).parents[1] / "forecasting"
MODULES = {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def repeated(names):
    return sorted(name for name, count in Counter(names).items() if count > 1)


def test_no_two_files_and_no_two_public_classes_share_a_name():
    assert repeated(Path(path).name for path in MODULES) == ["__init__.py"]
    classes = (node.name for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert repeated(name for name in classes if not name.startswith("_")) == []


def test_only_one_module_spells_the_folders_of_the_store():
    folder = re.compile(r"(^|/)(forecasts|objects|snapshots|polls|datasets|work|trainings|requests|state|manifests)/")
    spelling = {
        path
        for path, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and folder.search(node.value)
    }
    assert spelling == {"state/keys.py"}


def test_every_key_of_the_pipeline_file_has_its_effect():
    assert set(KEY_EFFECTS) == set(Pipeline.model_fields)
