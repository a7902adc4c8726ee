"""The size of a study's report on all GO sets, and the times to open it and to search it."""

import shutil
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

import clusterproof
from clusterproof.kinds import build_report_page
from clusterproof.report.rendering import Renderer
from data.datasets import simulate_dataset

REPEATS = 3
QUERIES = {
    "Genes": ["CD3D", "IL8", "ENSG00000118523", "CD19, CD79A, CD3E, CTGF, ZAP70", "R"],
    "Gene+sets": ["CD3D", "T cell", "GO:0042613", "CD19, CD79A, CD3E, CTGF, ZAP70", "r"],
}
# Both scripts return seconds, and include the painting of the next frame.
WAIT_FOR_SECTION = """async () => {
  while (document.querySelector(".part:not([hidden]) [aria-busy]")) await new Promise(setTimeout);
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() / 1000;
}"""
SEARCH = """async (query) => {
  const input = document.querySelector(".part:not([hidden]) input[type=search]");
  input.focus();
  const start = performance.now();
  input.value = query;
  input.dispatchEvent(new Event("input"));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return (performance.now() - start) / 1000;
}"""


def measure_report(data: Path | None) -> None:
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        print("\nThis benchmark needs chromium on PATH.")
        return
    if data:
        name, directory = "all_leukemia, 128 samples", data / "all_leukemia"
        inputs = directory / "log_values.csv.gz", directory / "samples.csv"
        output = clusterproof.study(*inputs, by="lineage")._output
    else:
        dataset = simulate_dataset(73, 56)
        name, output = dataset.name, clusterproof.study(dataset.counts, dataset.sheet)._output
    html = Renderer(output, build_report_page(output)).render("report.html")
    print(f"\n| {name} | Measured | Target |\n|---|---|---|")
    print(f"| Size | {len(html) / 1e6:.1f} MB | 10 MB |")
    with TemporaryDirectory() as temporary, sync_playwright() as playwright:
        (path := Path(temporary, "report.html")).write_bytes(html)
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for section in ("Summary", *QUERIES):
            url, title = f"{path.as_uri()}#section={section}", section.replace("+", " ")
            seconds = statistics.median(measure_opening(page, url) for _ in range(REPEATS))
            print(f"| Open the file at {title} | {seconds:.2f} s | 1 s |")
            if times := [page.evaluate(SEARCH, query) for query in QUERIES.get(section, [])]:
                text = f"{statistics.median(times):.3f} s; at most {max(times):.3f} s"
                print(f"| Search {title}, and draw the first match | {text} | 0.1 s |")


def measure_opening(page: Page, url: str) -> float:
    page.goto("about:blank")
    page.goto(url)
    return float(page.evaluate(WAIT_FOR_SECTION))
