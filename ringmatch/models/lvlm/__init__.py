"""Vision-language models, local or behind an OpenAI-compatible API."""

from ringmatch.models.lvlm.base import Choice, Lvlm, Reply

__all__ = ["Choice", "Lvlm", "Reply", "load_lvlm"]


def load_lvlm(name: str) -> Lvlm:
    """`name` is lvlm, openai:NAME, hf:ID_OR_FOLDER or a folder. Weights load on first use."""
    if name.startswith("openai:"):
        from ringmatch.models.lvlm.remote import RemoteLvlm

        return RemoteLvlm(name)
    from ringmatch.models.lvlm.local import LocalLvlm

    return LocalLvlm(name)
