"""ringmatch eval verify and eval compare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from ringmatch.evals.runs import Summary

Out = Annotated[
    Path | None,
    Option(help="Keep the run in this folder, with its HTML page; a stopped run resumes there."),
]
Limit = Annotated[int | None, Option(min=1, help="Score only a seeded sample of this many.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Markdown = Annotated[bool, Option("--markdown", help="Print the tables as Markdown.")]


def eval_verify(
    pairs: Annotated[list[Path], Argument(help="Folders of pairs, or one suite file (.toml).")],
    verifier: Annotated[
        list[str] | None, Option(help="lvlm or a MODEL; repeat it for more rows.")
    ] = None,
    prompt: Annotated[
        list[str] | None, Option(help="paper, compact or a template file; repeatable.")
    ] = None,
    evidence: Annotated[
        list[str] | None, Option(help="visual, ring or visual+ring; repeatable. Default: all.")
    ] = None,
    split: Literal["train", "test"] | None = None,
    limit: Limit = None,
    out: Out = None,
    json: Json = False,
    markdown: Markdown = False,
) -> None:
    """Score verifiers on hard pairs, beside chance and ring correlation."""
    from ringmatch.evals import runs, verify, verify_page, verify_summary
    from ringmatch.evals.suite import Suite

    options = {"verifiers": verifier, "prompts": prompt, "evidence": evidence}
    suite = Suite.of(pairs, **options, split=split, limit=limit)
    run, scores = verify.evaluate(suite, out)
    summary = verify_summary.summarise(scores)
    if out:
        runs.finish(out, scores, summary, verify_page.render(run, scores, summary))
    _show(summary, json, markdown)


def eval_compare(
    before: Annotated[Path, Argument(help="The --out folder of a run.")],
    after: Annotated[Path, Argument(help="That of another run on the same data.")],
    json: Json = False,
    markdown: Markdown = False,
) -> None:
    """Compare two runs case by case."""
    from ringmatch.evals.compare import compare

    _show(compare(before, after), json, markdown)


def _show(summary: "Summary", json: bool, markdown: bool) -> None:
    from ringmatch.evals import tables

    if json:
        print(summary.json())
    elif markdown:
        print(tables.markdown(summary.tables))
    else:
        tables.print_tables(summary.tables)


COMMANDS = {"eval verify": eval_verify, "eval compare": eval_compare}
