"""The local executor's workers, which are real processes of the test's own."""

import multiprocessing
import os
import signal
import time
from types import SimpleNamespace

import psutil
import pytest
import torch
import toys

import carakit as ck
from carakit.devices import Device
from carakit.runs import forks
from carakit.runs.executors import Local, executor_for
from carakit.runs.grid import Cell, run_grid
from carakit.runs.store import Store, Unit
from carakit.study.study import Study

pytestmark = pytest.mark.skipif(not forks.can_fork(), reason="cells run in one process here")


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.delenv("CARAKIT_WORKERS", raising=False)
    monkeypatch.setattr(Device, "memory", lambda _: 16e9)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def grid(folder, *works):
    cells = [Cell(f"cell {n}", Unit("any", {"n": n}), work) for n, work in enumerate(works)]
    return run_grid(cells, Store(folder), executor_for("local"))


def where(_):
    print("at work")
    return {"process": os.getpid(), "threads": torch.get_num_threads()}


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def gone(process):
    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("threads", "gigabytes", "costs", "workers"),
    [
        (2, 16, [1, 1], 2),
        (1, 16, [1] * 9, 1),
        (2, 16, [1], 1),
        (2, 16, [9, 1, 1], 1),
        (2, 4, [1] * 9, 1),
        (16, 64, [1] * 4, 1),
        (16, 64, [1] * 40, 16),
        (16, 24, [1] * 40, 11),
    ],
)
def test_cells_go_side_by_side_where_that_is_faster_and_fits(monkeypatch, threads, gigabytes, costs, workers):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(Device, "memory", lambda _: gigabytes * 1e9)
    assert Local.workers(costs) == workers


def test_the_number_of_workers_can_be_given(monkeypatch, tmp_path):
    monkeypatch.setenv("CARAKIT_WORKERS", "1")
    assert {found["process"] for found in grid(tmp_path, where, where)} == {os.getpid()}
    monkeypatch.setenv("CARAKIT_WORKERS", "many")
    with pytest.raises(ck.SettingsError, match="CARAKIT_WORKERS is 'many'"):
        Local.workers([1])


def test_a_cell_has_one_thread_however_few_are_left_and_is_heard_once(tmp_path, capfd):
    first = grid(tmp_path, where, where)
    assert len({os.getpid(), *(found["process"] for found in first)}) == 3
    assert [found["threads"] for found in grid(tmp_path, where, where, where)] == [1, 1, 1]
    said = capfd.readouterr().out
    assert (said.count("at work"), said.count(": started")) == (3, 3)
    assert all(gone(found["process"]) for found in first)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_worker_trains_what_one_thread_does_after_this_process_has_used_two(tmp_path, precision, monkeypatch):
    monkeypatch.setenv("CARAKIT_PRECISION", precision)
    folder, rows = toys.save_model(tmp_path / "model", hidden_size=128, intermediate_size=512), toys.reviews(64)

    def train(_):
        return {"losses": ck.train_victim(rows, folder).losses}

    train(None)
    found = [each["losses"] for each in grid(tmp_path, train, train)]
    torch.set_num_threads(1)
    assert found == [train(None)["losses"]] * 2


def test_failures_come_back_with_their_causes_and_cost_no_other_cell(tmp_path):
    class Local(Exception):
        pass

    def unpicklable(_):
        raise Local("mine")

    with pytest.raises(ck.GridError, match="3 of 5 cells failed") as caught:
        grid(tmp_path, lambda _: 1 / 0, unpicklable, lambda _: os._exit(7), where, where)
    failures = caught.value.failures
    assert isinstance(failures["cell 0"], ZeroDivisionError)
    assert "1 / 0" in failures["cell 0"].__notes__[0]
    assert str(failures["cell 1"]) == "Local: mine"
    assert "exit code 7" in str(failures["cell 2"])


def test_a_killed_workers_training_resumes_with_fewer_workers(tmp_path, bert, capsys):
    class Killed(ck.Checkpoint):
        def save(self, state, step):
            super().save(state, step)
            if step == 3:
                os.kill(os.getpid(), signal.SIGKILL)

    def train(checkpoint):
        return lambda _: {"losses": ck.train_victim(toys.reviews(96), bert, checkpoint=checkpoint).losses}

    broken, unbroken = grid(tmp_path, train(Killed(tmp_path / "state", 0)), train(None))
    assert broken["losses"] == unbroken["losses"]
    said = capsys.readouterr().out
    assert "going on with 1" in said
    assert "resuming at step 3" in said


def test_a_cell_that_is_killed_even_alone_fails(tmp_path):
    with pytest.raises(ck.GridError, match=r"(?s)1 of 2 cells failed.*memory ran out"):
        grid(tmp_path, lambda _: os.kill(os.getpid(), signal.SIGKILL), where)


def test_short_of_memory_one_worker_does_it_all(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=0))
    monkeypatch.setattr(forks, "say", lambda line: "going on with 1" in line and (tmp_path / "fewer").touch())

    def held(folder):
        until((tmp_path / "fewer").exists)
        return where(folder)

    assert len({found["process"] for found in grid(tmp_path, held, held, held)}) == 1


def asleep(folder):
    def work(_):
        (folder / f"{os.getpid()}.worker").touch()
        time.sleep(600)

    return work


def sleepers(folder):
    return [int(path.stem) for path in folder.glob("*.worker")]


def test_a_full_disk_ends_the_other_workers_at_once(tmp_path):
    def full(_):
        until(lambda: sleepers(tmp_path))
        raise ck.StoreError("full")

    with pytest.raises(ck.StoreError) as caught:
        grid(tmp_path, asleep(tmp_path), full)
    assert caught.traceback
    assert [gone(each) for each in sleepers(tmp_path)] == [True]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_the_grid(tmp_path, how):
    def run():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job ignores it
        grid(tmp_path, *[asleep(tmp_path)] * 2)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    until(lambda: len(sleepers(tmp_path)) == 2)
    os.kill(process.pid, how)
    process.join()
    until(lambda: all(map(gone, sleepers(tmp_path))))
    assert len(grid(tmp_path, where, where)) == 2  # their locks are free


def test_what_cells_share_is_made_once_before_them_with_every_thread(root):
    def threads():
        return torch.tensor([torch.get_num_threads(), os.getpid()])

    def seen(made, number):
        return {"threads": made[0], "process": made[1], "own": torch.get_num_threads()}

    study = Study.open(root=root)
    found = study.map(seen, [{"made": study.later(threads, keep=True), "number": number} for number in range(2)])
    assert found[["threads", "process", "own"]].to_numpy().tolist() == [[2, os.getpid(), 1]] * 2
