import json

import numpy as np
import pytest

from closures.report.comparison import build_comparison
from closures.report.job_groups import find_jobs, group_jobs, rank_jobs
from closures.report.jobs import JobRecord
from closures.runtime.files import write_text

COLUMNS = "time,held_out,model/p_par,isothermal/p_par,cgl/p_par,le/p_par"


def write_job(root, labels, score, group=None, direction="minimize", baseline=0.5):
    directory = root / str(len(list(root.iterdir())))
    group = group or str({key: value for key, value in labels.items() if key != "seed"})
    record = JobRecord(
        labels, "", True, group=group, optimized_metric="val/score", direction=direction
    )
    record.write(directory)
    metrics = {"val/score": score, "heldout/mae_p_par": 0.1, "baseline/cgl/mae_p_par": baseline}
    write_text(directory / "metrics.json", json.dumps(metrics))
    rows = [f"{t},{int(t > 1)},{(score or 0) * t},1,2,3" for t in range(4)]
    write_text(directory / "errors.csv", "\n".join([COLUMNS, *rows]))
    return directory


def compare(root):
    jobs = find_jobs(root)
    return build_comparison(group_jobs(jobs), [job for job in jobs if job.failure])


@pytest.mark.parametrize(("direction", "order"), [("minimize", "bac"), ("maximize", "abc")])
def test_groups_are_ranked_by_their_mean_with_nan_last(tmp_path, direction, order):
    for name, scores in {"a": (1, 5), "b": (2, 3), "c": (None, 4)}.items():
        for seed, score in enumerate(scores):
            write_job(tmp_path, {"experiment": name, "seed": str(seed)}, score, direction=direction)
    summary = compare(tmp_path).tables[0]
    assert [row[:3] for row in summary.rows] == [[n + 1, name, 2] for n, name in enumerate(order)]
    assert summary.rows[order.index("a")][3] == "3 ± 2.8"
    best = rank_jobs(find_jobs(tmp_path))[0]
    assert best.metrics["val/score"] == {"minimize": 1, "maximize": 5}[direction]


def test_jobs_with_other_inputs_are_not_averaged(tmp_path):
    for seed, (score, group) in enumerate([(1, "old"), (3, "old"), (10, "new")]):
        write_job(tmp_path, {"experiment": "a", "seed": str(seed)}, score, group)
    report = compare(tmp_path)
    assert [row[2:5] for row in report.tables[0].rows] == [["old", 2, "2 ± 1.4"], ["new", 1, "10"]]
    assert "not seeds" in report.notes[0]


def test_baselines_are_listed_once_for_each_data_setting(tmp_path):
    for experiment in "ab":
        for t_max, baseline in (("150", 0.25), ("450", 0.75)):
            write_job(
                tmp_path, {"experiment": experiment, "data.t_max": t_max}, 1, baseline=baseline
            )
    assert compare(tmp_path).tables[1].rows == [["150", "cgl", "0.25"], ["450", "cgl", "0.75"]]


def test_damaged_files_fail_only_their_job(tmp_path):
    write_job(tmp_path, {"experiment": "a"}, 1).joinpath("errors.csv").write_text("")
    write_job(tmp_path, {"experiment": "b"}, 2).joinpath("metrics.json").write_text("{")
    summary, *_, failed = compare(tmp_path).tables
    assert (len(summary.rows), failed.rows) == (
        1,
        [["1", "Its metrics.json is missing or damaged."]],
    )


@pytest.mark.parametrize("job_count", [2, 4, 100])
def test_figures_stay_legible(tmp_path, job_count):
    for rate, decay in 10 ** np.random.default_rng(0).uniform(-4, 0, (job_count, 2)):
        labels = {"model.learning_rate": str(rate), "model.weight_decay": str(decay)}
        write_job(tmp_path, {"experiment": "nn_boost", **labels}, rate)
    for figure in compare(tmp_path).figures.values():
        figure.draw_without_rendering()
        legend = figure.legends[0].get_window_extent()
        assert 0 <= legend.x0 < legend.x1 <= figure.bbox.x1
        for axes in figure.axes:
            assert min(axes.bbox.size) > 250
            assert not legend.overlaps(axes.get_tightbbox())
