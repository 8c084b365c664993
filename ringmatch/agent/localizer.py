"""The product's one call, and the object that keeps its models and regions warm."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from langgraph.graph.state import CompiledStateGraph
from langsmith import tracing_context

from ringmatch.agent.graph import LOCATE_GRAPH
from ringmatch.data.access import Access
from ringmatch.data.evidence import EvidenceKind, Verifier
from ringmatch.data.queries import Image, query_of
from ringmatch.data.records import Fix, Query, checked
from ringmatch.data.settings import Quality, Settings
from ringmatch.geo.frames import LocalFrame
from ringmatch.models.device import use_device
from ringmatch.models.lvlm import load_lvlm
from ringmatch.models.matcher.card import matcher_folder
from ringmatch.parts import UsersPart, users_part
from ringmatch.scoring.cues import Cue
from ringmatch.scoring.cues.choice import make_cues
from ringmatch.scoring.rings import Rings, RingSource
from ringmatch.scoring.scene import Scene, open_scene
from ringmatch.scoring.scorer import PoseScorer
from ringmatch.search.dense import DenseSampler
from ringmatch.search.exploration import Exploration
from ringmatch.search.lvlm_sampler import LvlmSampler
from ringmatch.search.state import Search
from ringmatch.search.voting import Sampler, VotingSampler
from ringmatch.tools.work import Work
from ringmatch.verify.judge import Judge, make_judge

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

Given = str | Path | Callable[..., Any]
"""A part's name, MODEL, folder or package.module:name, or a function."""
Heading = float | Literal["unknown"] | None
OnStep = Callable[[str, Search], None]


class Localizer:
    """Models load when they are first needed. The keywords are described in docs/locate.md."""

    def __init__(
        self,
        *,
        quality: Quality = "standard",
        verifier: Given | Verifier = "auto",
        cues: Sequence[Given | Cue] = (),
        cue_weights: Mapping[str, float] | None = None,
        sampler: Given | Sampler = "dense",
        ring_model: Given | RingSource | None = None,
        verifier_weight: float | None = None,
        shortlist: int | None = None,
        evidence: EvidenceKind = "visual+ring",
        prompt: str | None = None,
        sampler_prompt: str | None = None,
        depth_model: str | None = None,
        calibration: str | Path | None = None,
        backbone: str | Path | None = None,
        samples_per_node: int | None = None,
        beam_width: int | None = None,
        zoom_levels: int = 3,
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        backbone = backbone and str(backbone)
        given = {name: value for name, value in locals().items() if name in Settings.model_fields}
        self.settings = settings = checked(
            Settings, {k: v for k, v in given.items() if v is not None}
        )
        use_device(settings.device)
        self._cues, self._rings = make_cues(settings), Rings(settings)
        self._judges = {(settings.verifier_name, settings.evidence): make_judge(settings)}
        self._proposer: Any = users_part(settings.sampler, "sample")
        if not (self._proposer or settings.sampler == "dense" or matcher_folder(settings.sampler)):
            self._proposer = load_lvlm(str(settings.sampler))
        self._last_scene: Scene | None = None

    def locate(
        self,
        photo: Image,
        *,
        aerial: Image | None = None,
        map: str | Path | None = None,
        near: tuple[float, float] | None = None,
        radius_m: float | None = None,
        gps_error_m: float | None = None,
        heading_deg: Heading = None,
        heading_tolerance_deg: float | None = None,
        fov_deg: float | None = None,
        camera_height_m: float | None = None,
        metres_per_pixel: float | None = None,
        **rarer: Any,
    ) -> Fix:
        """`near` is a latitude and longitude. The `rarer` keywords are fields of `Query`."""
        given = {name: value for name, value in locals().items() if name not in ("self", "rarer")}
        with tempfile.TemporaryDirectory() as folder:
            return self.search(query_of(given | rarer, Path(folder))).fix

    def tools(self, photo: Image, *, pictures: bool = False, **region: Any) -> list[BaseTool]:
        """LangChain tools on one search, with the keywords of `locate`.

        Their results are text, and with `pictures` images too. They read only this search's own
        files, and write only new files in the working folder.
        """
        from ringmatch.agent.langchain_tools import SearchTools

        folder = tempfile.TemporaryDirectory()
        query = query_of({"photo": photo, **region}, Path(folder.name))
        own = [
            str(Path(file).absolute()) for file in (query.photo, query.aerial, query.map) if file
        ]
        access = Access([], Path.cwd(), self.offered(), named=own)
        return SearchTools(self.work_on(self.open(query), access), pictures, folder).all()

    @property
    def graph(self) -> CompiledStateGraph[Any, Any, Any, Any]:
        """From {"query": a Query or its fields} to {"fix": a Fix}. It can be a node of another."""
        return LOCATE_GRAPH.with_config(configurable={"localizer": self})

    def search(
        self, query: Query, place: str | None = None, on_step: OnStep | None = None
    ) -> Search:
        """The fix with all that led to it. `on_step` hears each node's name and result."""
        with tracing_context(enabled=False):  # whatever the environment says, nothing is uploaded
            steps = self.graph.stream({"query": query, "place": place}, output_keys=["search"])
            for step in steps:
                [(name, update)] = step.items()
                if on_step:
                    on_step(name, update["search"])
        return update["search"]

    def open(
        self, query: Query, place: str | None = None, frame: LocalFrame | None = None
    ) -> Search:
        """A search that has not begun: its files are open, and nothing has been scored."""
        started_s = time.perf_counter()
        scene = replace(open_scene(query, frame), place=place)
        # The same photo again, as with another heading, is not encoded again.
        if self._last_scene and self._last_scene.photo.shows_the_same(scene.photo):
            scene = replace(scene, encodings=self._last_scene.encodings)
        self._last_scene = scene
        scorer = PoseScorer(scene, self._cues)
        rng = np.random.default_rng(self.settings.seed)
        explored = Exploration(scorer, self._sampler(scorer), self.settings, rng)
        return Search(explored, self._rings, time.perf_counter() - started_s)

    def work_on(self, search: Search | None, access: Access | None = None) -> Work:
        return Work(search, self.judge, access or Access([], None))

    def judge(
        self, verifier: str | None = None, evidence: EvidenceKind | None = None
    ) -> Judge | None:
        """By default, that of the settings."""
        settings = self.settings
        key = verifier or settings.verifier_name, evidence or settings.evidence
        if key not in self._judges:
            part = settings.verifier if key[0] == settings.verifier_name else verifier
            changes = {"verifier": part, "evidence": key[1]}
            self._judges[key] = make_judge(settings.model_copy(update=changes))
        return self._judges[key]

    def offered(self, *others: str | None) -> list[str]:
        """The verifiers that the owner has named: these, and the search's own."""
        names = dict.fromkeys([*others, self.settings.verifier_name])
        return [name for name in names if name and name not in ("auto", "none", "ring", "lvlm")]

    @property
    def samples_by_votes(self) -> bool:
        return self._proposer is not None

    def _sampler(self, scorer: PoseScorer) -> DenseSampler | VotingSampler:
        if self._proposer is None:
            return DenseSampler(scorer)
        if isinstance(self._proposer, UsersPart):
            return VotingSampler(self._proposer, scorer.scene)
        return VotingSampler(
            LvlmSampler(self._proposer, self.settings.sampler_prompt), scorer.scene
        )


def locate(
    photo: Image,
    *,
    aerial: Image | None = None,
    map: str | Path | None = None,
    near: tuple[float, float] | None = None,
    radius_m: float | None = None,
    gps_error_m: float | None = None,
    heading_deg: Heading = None,
    heading_tolerance_deg: float | None = None,
    fov_deg: float | None = None,
    camera_height_m: float | None = None,
    metres_per_pixel: float | None = None,
    verifier: Given | Verifier = "auto",
    cues: Sequence[Given | Cue] = (),
    device: str | None = None,
    **rarer: Any,
) -> Fix:
    """Where a photo was taken. The `rarer` keywords are those of `Localizer` and its `locate`."""
    given = {name: value for name, value in locals().items() if name != "rarer"} | rarer
    settings = {name: given.pop(name) for name in Settings.model_fields if name in given}
    return Localizer(**settings).locate(**given)
