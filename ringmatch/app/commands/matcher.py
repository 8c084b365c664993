"""ringmatch train matcher"""

import json
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

from typer import Argument, Option

from ringmatch.errors import InputError

Recipe = Literal["auto", "gps", "headed", "unscaled", "metric", "georeferenced", "pose", "position"]


def train_matcher(
    data: Annotated[
        list[str],
        Argument(
            metavar="DATA...",
            help="Folders of geotagged photos, manifests, mgl:ROOT or kitti:ROOT.",
        ),
    ],
    out: Annotated[Path, Option(help="The folder to write; a stopped run resumes there.")],
    street_map: Annotated[Path | None, Option("--map", help="Match against this map.")] = None,
    aerial: Annotated[str | None, Option(help="Match against this aerial image.")] = None,
    sfm: Annotated[
        Path | None, Option(help="Relative poses: reconstruction.json or a COLMAP folder.")
    ] = None,
    recipe: Annotated[Recipe, Option(help="auto takes the best that the labels allow.")] = "auto",
    size: Annotated[Literal["small", "paper"], Option(help="paper needs a GPU.")] = "small",
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Do not start from the shipped weights.")
    ] = False,
    gps_radius: Annotated[
        float, Option(min=1, max=20, help="Metres from a fix within which most cameras stood.")
    ] = 10,
    fov: Annotated[float | None, Option(help="In degrees, where the tags lack it.")] = None,
    camera_height: Annotated[float | None, Option(help="In metres.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Default: 300, or 1100 from scratch.")] = None,
    seed: Annotated[int, Option(min=0, max=2**31)] = 0,
    test: Annotated[
        str | None, Option(help="Afterwards, score on these held-out cases, beside their GPS.")
    ] = None,
) -> None:
    """Adapt the matcher to your town from GPS and relative poses, for use as --cue."""
    from ringmatch.data.datasets import open_cases
    from ringmatch.data.records import Against, Case, overridden
    from ringmatch.evals.locate.matcher import score_matcher, with_truth
    from ringmatch.finetune.loop import Schedule
    from ringmatch.finetune.matcher import head, paper, recipes
    from ringmatch.finetune.matcher.data import gather
    from ringmatch.finetune.matcher.sources import training_cases

    if street_map and aerial:
        raise InputError(f"{data[0]}: a matcher learns one kind of region; give --map or --aerial")
    options = {
        "map": street_map,
        "aerial": aerial,
        "fov_deg": fov,
        "camera_height_m": camera_height,
    }
    options = {name: value for name, value in options.items() if value is not None}
    items, skipped, chosen = (
        list[recipes.Item](),
        Counter[str](),
        None if recipe == "auto" else recipe,
    )
    for number, name in enumerate(data):
        cases, frame = training_cases(name, sfm)
        cases = [overridden(case, options) for case in cases]
        mapped = any(case.query.map for case in cases if isinstance(case, Case))
        against: Against = "map" if mapped and not aerial else "aerial"
        if size == "paper" and items and against != items[0][0].region.against:
            raise InputError(f"{name}: this size learns one kind of region; give --map or --aerial")
        found = gather(cases, against, number)
        if not found.usable:
            raise InputError(f"{name}: {found.summary()}. Each needs GPS, and a --map or --aerial.")
        chosen = chosen or recipes.best_recipe(found.usable, frame)
        own = recipes.training_items(found.usable, chosen, frame)
        if not own:
            raise InputError(f"{name}: no photo has the labels for {chosen}. Use --recipe gps.")
        items += own
        skipped += found.skipped + Counter(unlabelled=len(found.usable) - len(own))
        plan = f"Recipe {chosen} ({recipes.describe(chosen)}) on {len(own)}, against the {against}."
        print(f"{found.summary()}. {plan}", file=sys.stderr)
    assert chosen
    held_out = []
    if test:
        test_cases = [overridden(case, options) for case in open_cases(test)]
        held_out = with_truth(test, gather(test_cases, items[0][0].region.against))

    def planned(usual: Schedule) -> Schedule:
        return usual.model_copy(update={"steps": steps or usual.steps, "seed": seed})

    task = items, chosen, gps_radius
    if size == "paper":
        history = paper.train_paper_matcher(*task, planned(paper.SCHEDULE), out)
    elif paper.began_in(out):
        schedule = planned(paper.FIRST_SMALL_SCHEDULE)
        history = paper.train_paper_matcher(*task, schedule, out, paper.FIRST_SMALL_SIZE)
    else:
        schedule = planned(head.FRESH if from_scratch else head.ADAPTING)
        history = head.train_head(*task, schedule, out, from_scratch)
    tenth = max(1, len(history.losses) // 10)
    report = {
        "sampler": str(out),
        "recipe": chosen,
        "photos": len(items),
        "skipped": skipped,
        "first_loss": round(fmean(history.losses[:tenth]), 3),
        "last_loss": round(fmean(history.losses[-tenth:]), 3),
        "test": score_matcher(out, held_out) if test else None,
    }
    print(json.dumps(report, indent=1))


COMMANDS = {"train matcher": train_matcher}
