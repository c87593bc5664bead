import os
import time

from tests.shop import sales


def test_pruning_shows_first_and_keeps_what_is_needed(shop, home):
    manifests = [shop.deliver(sales(days)).do("run", at=days)["manifest"] for days in (150, 151, 152)]
    newest = shop.deliver(sales(153)).do("forecast", at=153)["manifest"]
    shop.do("check", at=153)
    assert shop.do("prune", "--yes")["keys"] == []
    assert not [
        *home.glob("store/pipelines/sales/work/*/trials"),
        *home.glob("store/pipelines/sales/work/*/unpublished"),
    ]

    files = {path for path in (home / "store").rglob("*") if path.is_file()}
    for path in files:
        os.utime(path, (time.time() - 40 * 86_400,) * 2)
    listed = shop.do("prune")["keys"]
    assert listed and all(path.exists() for path in files)
    assert shop.do("prune", "--keep-days", "60")["keys"] == []
    assert shop.do("prune", "--yes")["keys"] == listed
    assert {path for path in files if not path.exists()} == {home / "store" / key for key in listed}

    snapshots = {path.stem for path in (home / "store/pipelines/sales/snapshots").iterdir()}
    assert snapshots == {manifest["snapshot"] for manifest in (*manifests[1:], newest)}
    assert len(shop.keys("history")) == len(shop.keys("manifests")) == 4
    assert shop.do("replay")["run"] == newest["run"]
    assert "pruned" in shop.attempt("replay", "--run", manifests[0]["run"]).err
    assert shop.do("rollback")["manifest"]["model"]["version"] == 2
