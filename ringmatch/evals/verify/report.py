"""A suite's run from beginning to end."""

from pathlib import Path

from ringmatch.evals import runs
from ringmatch.evals.verify import page
from ringmatch.evals.verify.run import evaluate
from ringmatch.evals.verify.suite import Suite
from ringmatch.evals.verify.summary import summarise


def report_on(suite: Suite, out: Path | None = None) -> runs.Summary:
    run, scores = evaluate(suite, out)
    summary = summarise(scores)
    if out:
        runs.finish(out, scores, summary, page.render(run, scores, summary))
    return summary
