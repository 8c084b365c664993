"""ringmatch eval locate, eval verify, eval paper, eval compare and build pairs"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ringmatch.app import options
from ringmatch.app.options import Json, NoFuse, Options, Ray, with_query, with_settings

if TYPE_CHECKING:
    from ringmatch.evals.runs import Summary

Data = Annotated[
    list[str], Argument(metavar="DATA...", help="Manifests, or datasets such as vigor:ROOT.")
]
Out = Annotated[
    Path | None,
    Option(help="Keep the run in this folder, with its HTML page; a stopped run resumes there."),
]
Limit = Annotated[int | None, Option(min=1, help="Take a seeded sample of this many from each.")]
Markdown = Annotated[bool, Option("--markdown", help="Print the tables as Markdown.")]


@with_settings
@with_query
def eval_locate(
    data: Data,
    predictions: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Score these answers instead of searching.")
    ] = None,
    control: Annotated[
        bool, Option("--control", help="Also search with the wrong photos; twice the cost.")
    ] = False,
    mistakes: Annotated[
        bool,
        Option("--mistakes", help="Also search with each of seven ordinary mistakes made."),
    ] = False,
    limit: Limit = None,
    no_fuse: NoFuse = False,
    ray: Ray = None,
    out: Out = None,
    as_json: Json = False,
    markdown: Markdown = False,
    *,
    query: Options,
    settings: Options,
) -> None:
    """Score localization against the true positions, beside the centre guess."""
    from ringmatch.data.records import checked
    from ringmatch.data.settings import Settings
    from ringmatch.errors import InputError
    from ringmatch.evals.locate import run as locate
    from ringmatch.evals.locate.selection import Selection

    selection = Selection.open(data, limit, options.query_fields(query))
    if predictions is None:
        chosen = checked(Settings, settings)
        summary = locate.evaluate(selection, chosen, out, control, not no_fuse, ray, mistakes)
    elif settings or control or mistakes:
        raise InputError(f"{predictions}: no search runs on predictions; drop the search's options")
    else:
        summary = locate.score_predictions(selection, predictions, out)
    _show(summary, as_json, markdown)


def eval_verify(
    pairs: Annotated[list[Path], Argument(help="Folders of pairs, or one suite file (.toml).")],
    verifier: Annotated[
        list[str] | None, Option(help="lvlm, a MODEL or package.module:name; repeatable.")
    ] = None,
    prompt: Annotated[
        list[str] | None, Option(help="paper, pictures, compact or a file; repeatable.")
    ] = None,
    evidence: Annotated[
        list[str] | None, Option(help="visual, ring or visual+ring; repeatable. Default: all.")
    ] = None,
    split: Literal["train", "test"] | None = None,
    control: Annotated[
        bool, Option("--control", help="Also with the pictures blanked, and with wrong photos.")
    ] = False,
    limit: Limit = None,
    out: Out = None,
    as_json: Json = False,
    markdown: Markdown = False,
) -> None:
    """Score verifiers on hard pairs, beside chance and ring correlation."""
    from ringmatch.evals.verify.report import report_on
    from ringmatch.evals.verify.suite import Suite

    sweep = {"verifiers": verifier, "prompts": prompt, "evidence": evidence}
    suite = Suite.of(pairs, **sweep, split=split, limit=limit, control=control)
    _show(report_on(suite, out), as_json, markdown)


@with_settings
@with_query
def eval_paper(
    data: Annotated[str, Argument(help="A manifest, or a dataset such as vigor-pro:ROOT.")],
    out: Annotated[Path, Option(help="The folder to fill; a stopped run resumes there.")],
    side: Annotated[
        list[int] | None,
        Option(min=20, metavar="M", help="Of the regions; repeatable. Default: 100, 200 and 400."),
    ] = None,
    compare: Annotated[
        list[str] | None,
        Option(metavar="MODEL", help="Another verifier for the last table; repeatable."),
    ] = None,
    limit: Limit = None,
    as_json: Json = False,
    markdown: Markdown = False,
    *,
    query: Options,
    settings: Options,
) -> None:
    """Write the RingMatch paper's tables: localization, the ablation and verification."""
    from ringmatch.data.records import checked
    from ringmatch.data.settings import Settings
    from ringmatch.evals.paper import SIDES_M, evaluate_paper

    chosen, overrides = checked(Settings, settings), options.query_fields(query)
    summary = evaluate_paper(data, chosen, out, compare or (), side or SIDES_M, limit, overrides)
    _show(summary, as_json, markdown)


def eval_compare(
    before: Annotated[Path, Argument(help="The --out folder of a run.")],
    after: Annotated[Path, Argument(help="That of another run on the same data.")],
    as_json: Json = False,
    markdown: Markdown = False,
) -> None:
    """Compare two runs case by case."""
    from ringmatch.evals.compare import compare

    _show(compare(before, after), as_json, markdown)


@with_settings
@with_query
def build_pairs(
    data: Data,
    out: Annotated[Path, Option(help="The folder to fill; a stopped run resumes there.")],
    per_photo: Annotated[int, Option(min=1, max=32, help="Look-alikes kept for a photo.")] = 4,
    test_fraction: Annotated[
        float, Option(min=0, max=1, help="The share of places in the test split.")
    ] = 0.25,
    fair: Annotated[
        bool, Option("--fair", help="Move regions and choose look-alikes so that shortcuts fail.")
    ] = False,
    unseen_heads: Annotated[
        bool,
        Option(
            "--unseen-heads", help="First train heads, so each place has one that never saw it."
        ),
    ] = False,
    limit: Limit = None,
    *,
    query: Options,
    settings: Options,
) -> None:
    """Run the search and keep hard pairs: the true place against each look-alike."""
    from ringmatch.data.records import checked
    from ringmatch.data.settings import Settings
    from ringmatch.evals.locate.selection import Selection
    from ringmatch.evals.verify import hard_pairs

    chosen = checked(Settings, settings)
    overrides, heads = options.query_fields(query), None
    if unseen_heads:
        from ringmatch.finetune.matcher import folds

        sources = Selection.open(data, None, overrides).by_suite().values()
        heads = folds.unseen_heads([*sources], out / "heads")
    cases = Selection.open(data, limit, overrides).cases
    rules = hard_pairs.PairRules(per_photo, test_fraction, fair)
    built = hard_pairs.build_pairs(cases, out, chosen, rules, heads)
    for row in built.skipped:
        print(f"{row.id}: {row.error}", file=sys.stderr)
    for failure in built.part_failures:
        print(failure, file=sys.stderr)
    print(f"{out}: {len(built.pairs)} pairs; {len(built.skipped)} cases gave none.")
    print(*built.counts(), sep="\n")


def _show(summary: Summary, as_json: bool, markdown: bool) -> None:
    from ringmatch.evals import tables

    if as_json:
        print(summary.json())
    elif markdown:
        print(tables.markdown(summary.tables))
    else:
        tables.print_tables(summary.tables)


COMMANDS = {
    "eval locate": eval_locate,
    "eval verify": eval_verify,
    "eval paper": eval_paper,
    "eval compare": eval_compare,
    "build pairs": build_pairs,
}
