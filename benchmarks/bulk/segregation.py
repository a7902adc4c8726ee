"""Segregation's speed, through the library and through the service."""

import statistics
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import clusterproof
from background import Service, run_background_service
from clusterproof.inputs.sources import File
from clusterproof.kinds import build_report_page
from clusterproof.report.rendering import Renderer
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from data.datasets import Dataset, load_datasets
from peers.bulk_peers import start_empty_task_worker, time_gsva, time_rgsepd_per_set
from timing import HEADER, measure_median_seconds, print_ratio, read_peak_bytes


def time_library(dataset: Dataset) -> None:
    run = partial(
        clusterproof.segregate, dataset.counts, dataset.sheet, by="class", reference="a", test="b"
    )
    sets = run().summary.sets_tested
    seconds = measure_median_seconds(partial(run, threads=1), repeats=5)
    peer_seconds = time_rgsepd_per_set(dataset)
    print_ratio(
        f"Library, {dataset.name}",
        seconds,
        f"rgsepd, {peer_seconds * 1e3:.3g} ms a set",
        peer_seconds * sets,
    )


def run_over_http(client: Client, matrix: File, sheet: File) -> bytes:
    request = SegregationRequest.checked(
        matrix={"file": client.upload(matrix)},
        samples={"file": client.upload(sheet)},
        by="class",
        reference="a",
        test="b",
    )
    return fetch_result(client, request)


def fetch_result(client: Client, request: SegregationRequest) -> bytes:
    job = client.wait(client.submit(request, wait=60))
    return b"".join(client.artifact(job.id, "segregation.csv"))


def time_service(service: Service, directory: Path, small: Dataset, large: Dataset) -> None:
    with Client(service.url) as client:
        tiny = partial(fetch_result, client, SegregationRequest.build_example())
        with start_empty_task_worker(f"redis+socket://{directory}/redis/redis.sock") as run_empty:
            round_trip = partial(run_empty, 1)
            # Alternate, so that variation in disk latency affects both equally.
            rounds = [
                (measure_median_seconds(tiny, 20), measure_median_seconds(round_trip, 20))
                for _ in range(15)
            ]
        seconds, peer_seconds = map(statistics.median, zip(*rounds, strict=True))
        print_ratio("HTTP, a tiny job", seconds, "an empty Celery task", peer_seconds)

        for dataset, values, scale in [
            (small, small.log_values, "log values"),
            (large, large.counts, "counts"),
        ]:
            matrix, sheet = directory / "matrix.csv", directory / "sheet.csv"
            values.to_csv(matrix)
            dataset.sheet.to_csv(sheet)
            options = ["--reference", "a", "--test", "b", "--no-report", "--overwrite"]
            files = [matrix, "--samples", sheet, "--out", directory / "out"]
            command = [*CLUSTERPROOF_COMMAND, "segregate", *files, *options]
            times = {
                "HTTP": measure_median_seconds(
                    partial(run_over_http, client, File.at(matrix), File.at(sheet)), 5
                ),
                "Cold command": measure_median_seconds(
                    partial(subprocess.run, command, check=True, capture_output=True), 3
                ),
            }
            gsva = time_gsva(dataset) if dataset is small else None
            for interface, seconds in times.items():
                work = f"{interface}, {dataset.name}, {scale}"
                if gsva:
                    print_ratio(work, seconds, "gseapy.gsva, in memory", gsva)
                else:
                    print(f"| {work} | {seconds:.3g} s | | | |")
    children = psutil.Process(service.process.pid).children(recursive=True)
    peaks = [read_peak_bytes(child.pid) for child in children]
    print(f"\nPeak memory of the service's largest process: {max(peaks) / 1e6:.0f} MB")


def measure_library(data: Path | None) -> None:
    print(HEADER)
    for dataset in load_datasets(data):
        time_library(dataset)


def measure_rendering(data: Path | None) -> None:
    dataset = load_datasets(data)[1]
    output = clusterproof.segregate(dataset.counts, dataset.sheet, reference="a", test="b")._output

    def render_artifact(name: str) -> bytes:
        return Renderer(output, build_report_page(output)).render(name)

    print(f"\n| {dataset.name} | Time | Size |\n|---|---|---|")
    for name in ("report.html", "results.xlsx"):
        size = len(render_artifact(name))
        seconds = measure_median_seconds(partial(render_artifact, name), 3)
        print(f"| {name} | {seconds:.2f} s | {size / 1e6:.1f} MB |")


def measure_service(data: Path | None) -> None:
    small, _, cohort = load_datasets(data)
    with TemporaryDirectory() as directory, run_background_service(Path(directory), 2) as service:
        print(HEADER)
        time_service(service, Path(directory), small, cohort)
