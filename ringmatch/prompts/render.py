"""The one renderer of prompts, for training, evaluation and inference.

A prompt is a Jinja template. An expression that gives an image puts that image in its place.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import jinja2
from jinja2.sandbox import SandboxedEnvironment
from PIL import Image

from ringmatch.errors import InputError

Role = Literal["verifier", "sampler"]
PACKAGED = Path(__file__).parent / "templates"
PACKAGED_NAMES = {"verifier": ("paper", "pictures", "compact"), "sampler": ("paper", "compact")}
IMAGE_MARK = "\N{OBJECT REPLACEMENT CHARACTER}"


class PromptError(InputError):
    """The template is at fault, not the model that it is for."""


@dataclass(frozen=True)
class Prompt:
    """One user turn."""

    parts: tuple[str | Image.Image, ...]

    @property
    def images(self) -> list[Image.Image]:
        return [part for part in self.parts if isinstance(part, Image.Image)]


@dataclass(frozen=True)
class Template:
    path: Path
    source: str

    @classmethod
    def load(cls, role: Role, prompt: str | Path) -> Self:
        """`prompt` is the name of a packaged one, or a file."""
        packaged = str(prompt) in PACKAGED_NAMES[role]
        path = PACKAGED / f"{role}-{prompt}.jinja" if packaged else Path(prompt)
        try:
            return cls(path, path.read_text("utf-8-sig"))
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"{path}: the prompt cannot be read ({error}). "
                f"Give {', '.join(PACKAGED_NAMES[role])} or a UTF-8 template file."
            ) from error

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()[:12]

    def render(self, **variables: object) -> Prompt:
        images: list[Image.Image] = []
        try:
            texts = self._compiled.render(variables, _images=images).split(IMAGE_MARK)
            parts: list[str | Image.Image] = [texts[0]]
            for image, text in zip(images, texts[1:], strict=True):
                parts += [image, text]
            return Prompt(tuple(part for part in parts if part != ""))
        except InputError as error:
            raise PromptError(str(error)) from error
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise PromptError(
                f"{self.path}: the prompt cannot be rendered ({error}). "
                f"Correct it; it may use {', '.join(variables)}."
            ) from error

    @cached_property
    def _compiled(self) -> jinja2.Template:
        # Sandboxed, since a template may come with someone else's adapter.
        return _Sandbox(
            undefined=jinja2.StrictUndefined, finalize=_place, trim_blocks=True, lstrip_blocks=True
        ).from_string(self.source)


class _Sandbox(SandboxedEnvironment):
    def is_safe_attribute(self, obj: object, attr: str, value: object) -> bool:
        """An image's methods are out of reach, since `save` writes any file."""
        return not isinstance(obj, Image.Image) and super().is_safe_attribute(obj, attr, value)


@jinja2.pass_context
def _place(context: jinja2.runtime.Context, value: object) -> object:
    if isinstance(value, Image.Image):
        context["_images"].append(value)
        return IMAGE_MARK
    if callable(value) and not isinstance(value, jinja2.Undefined):
        raise TypeError("an image needs its size in pixels, as in photo(512)")
    return value
