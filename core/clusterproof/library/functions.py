"""The analyses in this process."""

from typing import Any

from clusterproof.library.analyses import Analyses
from clusterproof.library.arguments import build_request
from clusterproof.library.local import run_job
from clusterproof.library.result_kinds import build_result
from clusterproof.library.results import Result


class LocalAnalyses(Analyses):
    def _analyse(self, kind: str, arguments: dict[str, Any]) -> Result:
        return build_result(run_job(*build_request(kind, arguments), arguments.get("threads")))


_here = LocalAnalyses()
segregate, study, train, classify = _here.segregate, _here.study, _here.train, _here.classify
compare, calibrate = _here.compare, _here.calibrate
