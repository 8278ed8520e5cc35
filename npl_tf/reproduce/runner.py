"""Runs what an experiment still lacks, in several processes, and gathers its results."""

import collections
import multiprocessing
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from tqdm import tqdm

from npl_tf.errors import TrainingError
from npl_tf.files.writing import read_record, write_record
from npl_tf.reproduce import worker
from npl_tf.reproduce.experiments import Experiment, Protocol, Setting, plan, tuning_candidates
from npl_tf.reproduce.statistics import summarise
from npl_tf.reproduce.worker import FORMAT_VERSION


class Runner:
    """Keeps each run's result in `folder/runs`, and each experiment's in `folder/NAME.json`."""

    def __init__(self, folder: str | Path, protocol: Protocol, processes: int) -> None:
        self._folder, self._protocol, self._processes = Path(folder), protocol, processes

    def run(self, names: Sequence[str]) -> None:
        (self._folder / "runs").mkdir(parents=True, exist_ok=True)
        experiments = {name: plan(name, self._protocol) for name in names}
        runs = [
            (point.setting, seed)
            for experiment in experiments.values()
            for point in experiment.points
            for seed in range(experiment.seeds)
        ]
        self._train("tuning", ((c, 0) for setting, _ in runs for c in self._candidates(setting)))
        self._train("training", ((self._tuned(setting), seed) for setting, seed in runs))
        for name, experiment in experiments.items():
            results = self._gather(experiment)
            if name == "table1":
                results |= self._objectives(experiment)
            write_record(self._folder / f"{name}.json", FORMAT_VERSION, results)

    def _path(self, setting: Setting, seed: int | str) -> Path:
        return self._folder / "runs" / f"{setting.name}_seed={seed}.json"

    def _result(self, setting: Setting, seed: int) -> dict[str, Any]:
        return read_record(self._path(setting, seed), FORMAT_VERSION, "delete it to repeat its run")

    def _candidates(self, setting: Setting) -> list[Setting]:
        return tuning_candidates(setting, self._protocol)

    def _tuning(self, setting: Setting) -> list[dict[str, Any]]:
        """Each candidate with its validation scores."""
        return [
            {"rate": one.rate, "decay": one.decay, **self._result(one, 0)["validation"]}
            for one in self._candidates(setting)
        ]

    def _tuned(self, setting: Setting) -> Setting:
        if not (tried := self._tuning(setting)):
            return setting
        best = max(tried, key=lambda one: (one["exact"], one["operations"]))
        return setting._replace(rate=best["rate"], decay=best["decay"])

    def _train(self, title: str, runs: Iterable[tuple[Setting, int]]) -> None:
        groups: dict[Setting, list[worker.Job]] = collections.defaultdict(list)
        for setting, seed in dict.fromkeys(runs):
            if not (path := self._path(setting, seed)).exists():
                groups[setting._replace(rate=None)].append((setting, seed, path))
        if not groups:
            return
        paths = [path for jobs in groups.values() for *_, path in jobs]
        with tqdm(desc=title, total=len(paths), unit=" runs") as bar:
            self._spread(
                worker.train,
                [(jobs,) for jobs in groups.values()],
                lambda: bar.update(sum(path.exists() for path in paths) - bar.n),
            )

    def _spread(
        self, target: Callable[..., None], calls: Iterable[tuple], tick: Callable[[], object]
    ) -> None:
        """A new process for each call, since TensorFlow never frees what it has compiled."""
        others = set(multiprocessing.active_children())
        with futures.ProcessPoolExecutor(self._processes, max_tasks_per_child=1) as pool:
            pending = {pool.submit(target, *args) for args in calls}
            try:
                while pending:
                    done, pending = futures.wait(pending, 30, futures.FIRST_COMPLETED)
                    for future in done:
                        future.result()
                    tick()
            except futures.BrokenExecutor as error:
                raise TrainingError(
                    "a run was killed; if memory ran out, repeat the command with fewer --jobs"
                ) from error
            finally:
                if pending:  # the pool itself would wait for all of them
                    for process in set(multiprocessing.active_children()) - others:
                        process.terminate()

    def _gather(self, experiment: Experiment) -> dict[str, Any]:
        series: dict[str, Any] = {}
        for name, x, setting, size in experiment.points:
            tuned = self._tuned(setting)
            results = [self._result(tuned, seed) for seed in range(experiment.seeds)]
            summary = summarise(
                [result["test"][str(size)]["exact"] for result in results],
                [result["validation"]["exact"] for result in results],
            )
            entry = {
                "rate": tuned.rate,
                "decay": tuned.decay,
                "tuning": self._tuning(setting),
                "points": [],
            }
            series.setdefault(name, entry)["points"].append({"x": x, **summary})
        return {
            "title": experiment.title + ", quick" * self._protocol.quick,
            "x_label": experiment.x_label,
            "seeds": experiment.seeds,
            "protocol": vars(self._protocol),
            "series": series,
        }

    def _objectives(self, experiment: Experiment) -> dict[str, Any]:
        """Runs alone, since it times things."""
        setting = experiment.points[0].setting._replace(method="objectives")
        if not (path := self._path(setting, f"0-{experiment.seeds - 1}")).exists():
            self._spread(worker.measure_objectives, [(setting, experiment.seeds, path)], tuple)
        record = read_record(path, FORMAT_VERSION, "delete it to repeat its run")
        return {"objectives": record["objectives"]}
