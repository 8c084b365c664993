import pytest
from PIL import Image

from ringmatch.errors import InputError
from ringmatch.prompts.render import Template


def template(tmp_path, source):
    (tmp_path / "mine.jinja").write_bytes(source.encode())
    return Template.load("verifier", tmp_path / "mine.jinja")


def square(side_px):
    return Image.new("RGB", (side_px, side_px))


def test_images_stand_where_the_template_puts_them(tmp_path):
    source = "{% set late = photo(9) %}See {{ photo(4) }}{{ late }} {{ n }}"
    prompt = template(tmp_path, source).render(photo=square, n=2)
    assert prompt.parts == ("See ", square(4), square(9), " 2")


def test_a_file_saved_on_windows_is_the_same_prompt(tmp_path):
    clean, saved = template(tmp_path, "a\nb\n"), template(tmp_path, "\ufeffa\r\nb\r\n")
    assert (saved.hash, saved.render()) == (clean.hash, clean.render())
    assert template(tmp_path, "a\nc\n").hash != clean.hash


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ foto(4) }}", "'foto' is undefined"),
        ("{{ photo }}", "size in pixels"),
        ("{% if %}", "Expected an expression"),
        ("{{ photo.__globals__ }}", "unsafe"),
    ],
)
def test_a_faulty_template_is_named_with_its_fault(tmp_path, source, cause):
    with pytest.raises(InputError, match=rf"mine\.jinja.*{cause}"):
        template(tmp_path, source).render(photo=square)


def test_a_missing_template_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.jinja"):
        Template.load("sampler", tmp_path / "absent.jinja")
