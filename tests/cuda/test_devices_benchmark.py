import pytest
import torch

from benchmarks import devices


def test_the_benchmark_gives_a_row_for_each_family(cuda, capsys):
    devices.main(["--series", "5", "--families", "theta", "linear"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[4:]]
    assert [row[0] for row in rows] == ["theta", "linear"]
    for *_, cpu_error, _, _, cuda_error, _, disagreement in rows:
        assert float(cuda_error) == pytest.approx(float(cpu_error), rel=0.01) and float(disagreement) < 1e-3


@pytest.mark.skipif(torch.cuda.device_count() > 0, reason="there is a GPU")
def test_it_gives_no_figures_without_a_gpu():
    with pytest.raises(SystemExit, match="no CUDA device"):
        devices.main([])
