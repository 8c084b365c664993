import pytest

from ringmatch.data.datasets import open_cases
from ringmatch.data.records import Case, Query, Truth
from ringmatch.data.town.build import TownSettings, build_towns
from ringmatch.errors import InputError
from ringmatch.finetune.matcher import folds
from ringmatch.finetune.matcher.folds import folds_of_places, unseen_heads


def cases_at(longitudes):
    return [
        Case(id=place, place=place, query=Query(photo="p.jpg"), truth=Truth(lat=0, lon=lon))
        for place, lon in longitudes.items()
    ]


def test_folds_are_strips_and_a_place_has_one_in_every_source():
    first = cases_at({"e": 5, "a": 1, "c": 3, "f": 6, "b": 2, "d": 4})
    found = folds_of_places([first, cases_at({"f": 6, "x": 7, "y": 8})])
    assert found == {"a": 0, "b": 0, "c": 1, "d": 1, "e": 2, "f": 2, "x": 1, "y": 2}


def test_no_place_is_given_a_head_that_learned_from_it(tmp_path, monkeypatch):
    settings = TownSettings(cases=1, side_m=100, width_px=256)
    cases, taught = open_cases(build_towns(tmp_path / "towns", range(3), settings)), {}

    def train_head(items, _recipe, _radius_m, _schedule, folder, *_):
        taught[folder] = {example.case.group for example, _ in items}

    monkeypatch.setattr(folds, "train_head", train_head)
    heads = unseen_heads([cases], tmp_path / "heads")
    assert len(heads) == 3
    assert all(taught[head] == heads.keys() - {place} for place, head in heads.items())
    with pytest.raises(InputError, match="3 places or more"):
        unseen_heads([cases[:2]], tmp_path / "heads")
