"""How a search runs."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer

from ringmatch.data.evidence import EvidenceKind
from ringmatch.data.records import Record
from ringmatch.parts import name_of, users_part

MAX_CANDIDATES = 5
Quality = Literal["standard", "best"]
Part = Annotated[Any, PlainSerializer(name_of, when_used="json-unless-none")]
"""A name, a MODEL, a folder, an object, a function or package.module:name. Its name is stored."""


class Settings(Record):
    quality: Quality = Field(default="standard", description="best reads more views, more slowly")
    cues: tuple[Part, ...] = Field(default=(), description="Added to the built-in ones")
    cue_weights: dict[str, Annotated[float, Field(ge=0)]] = Field(
        default_factory=dict, description="By name; 0 leaves a cue out"
    )
    backbone: str | None = Field(default=None, description="Default: the one that weights record")
    sampler: Part = Field(default="dense", description="dense, a MODEL, a matcher or your own")
    verifier: Part = Field(
        default="auto", description="auto, none, ring, lvlm, a MODEL or your own"
    )
    verifier_weight: float | None = Field(
        default=None, ge=0, description="Nats of search score that a nat of the verdict is worth"
    )
    evidence: EvidenceKind = Field(
        default="visual+ring", description="What an LVLM verifier is shown"
    )
    prompt: str | None = Field(default=None, description="The verifier's: paper, compact or a file")
    sampler_prompt: str | None = Field(default=None, description="The same, for an LVLM sampler")
    depth_model: str | None = Field(
        default=None, description="A metric depth model, for maps and ground rings"
    )
    ring_model: Part = Field(default=None, description="A folder, hf:DEPTH_MODEL or your own")
    calibration: Path | None = Field(
        default=None, description="A folder written by `train calibration`"
    )
    samples_per_node: int | None = Field(
        default=None, ge=1, le=1024, description="The sampler's own"
    )
    beam_width: int | None = Field(default=None, ge=1, le=64, description="The sampler's own")
    zoom_levels: int = Field(default=3, ge=0, le=3)
    shortlist: int | None = Field(
        default=None, ge=2, le=MAX_CANDIDATES, description="Candidates sent to the verifier"
    )
    seed: int = Field(default=0, ge=0)
    # Never stored, so that a run or a chat resumes on another device.
    device: str | None = Field(
        default=None, exclude=True, description="auto, cpu, cuda or mps. Default: RINGMATCH_DEVICE"
    )

    @property
    def verifier_name(self) -> str:
        return name_of(self.verifier)

    def revisions(self) -> dict[str, str]:
        """Of the parts that are the user's own code."""
        parts = [(self.sampler, "sample"), (self.verifier, "verify"), (self.ring_model, "ring")]
        parts += [(cue, "score") for cue in self.cues]
        own = (users_part(part, method) for part, method in parts if part is not None)
        return {part.name: part.revision for part in own if part}
