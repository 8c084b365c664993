import json
import math

import numpy as np
import pytest

from ringmatch.agent.localizer import Localizer
from ringmatch.data.datasets import open_cases
from ringmatch.data.pairs import PairFolder, split_of
from ringmatch.errors import InputError
from ringmatch.evals.verify import hard_pairs
from ringmatch.evals.verify.hard_pairs import PairRules, build_pairs

ONE = PairRules(per_photo=1)


@pytest.fixture(scope="module")
def folder(run, town, tmp_path_factory):
    out = tmp_path_factory.mktemp("pairs")
    assert "1 cases gave none" in run("build", "pairs", town, "--out", out, "--per-photo", 3)
    return PairFolder(out)


def test_each_pair_holds_the_truth_and_a_far_look_alike(folder):
    pairs = folder.pairs()
    assert len(pairs) == 9 and {pair.answer for pair in pairs} == {0, 1}
    assert all(pair.synthetic for pair in pairs) and len({pair.split for pair in pairs}) == 1
    for pair in pairs:
        assert pair.candidates[pair.answer].error_m < 5
        assert pair.candidates[1 - pair.answer].error_m >= 10
    top_two = [pair.id for pair in pairs if pair.origin == "top_two"]
    assert top_two and all(pair_id.endswith("/1") for pair_id in top_two)


def test_evidence_loads_and_shared_files_are_stored_once(folder):
    evidence = folder.evidence(folder.pairs()[0])
    assert np.isfinite(evidence.ground_ring.ranges_m).any()
    assert math.dist(*(each.mark_px for each in evidence.candidates)) > evidence.region.width / 11
    assert len(list(folder.path.glob("files/*.jpg"))) == 1 + 3 * (1 + 4)


def test_the_pairs_can_be_verified(run, folder):
    rows = run("eval", "verify", folder.path, "--json")["rows"]
    assert rows[1]["count"] == 9 and rows[1]["accuracy"] > 0.5


def test_a_rerun_searches_only_what_is_missing(run, town, folder, monkeypatch):
    before, searched, search = folder.pairs(), [], Localizer.search
    min(folder.path.glob("cases/*.json")).unlink()
    monkeypatch.setattr(Localizer, "search", lambda *each: searched.append(each) or search(*each))
    run("build", "pairs", town, "--out", folder.path, "--per-photo", 3)
    assert [pair.id for pair in folder.pairs()] == [pair.id for pair in before]
    assert len(searched) == 2  # the corrupt photo is tried again
    with pytest.raises(InputError, match="other settings"):
        run("build", "pairs", town, "--out", folder.path)


def test_a_missed_truth_is_added_as_a_nearby_peak(town, tmp_path, monkeypatch):
    case, peaks = open_cases(town)[0], hard_pairs._peaks

    def missing_the_truth(search, count):
        truth_m = search.scene.to_local(case.truth)
        return [p for p in peaks(search, count) if math.dist((p.east_m, p.north_m), truth_m) > 5]

    monkeypatch.setattr(hard_pairs, "_peaks", missing_the_truth)
    [pair] = build_pairs([case], tmp_path, rules=ONE).pairs
    assert pair.origin == "truth_added" and 0 < pair.candidates[pair.answer].error_m <= 3


def test_fair_pairs_come_from_regions_that_are_not_centred_on_the_truth(town, tmp_path):
    case = open_cases(town)[0]
    centre = {"near_lat": case.truth.lat, "near_lon": case.truth.lon, "search_radius_m": 30}
    centred = case.model_copy(update={"query": case.query.model_copy(update=centre)})
    [pair] = build_pairs([centred], tmp_path, rules=PairRules(per_photo=1, fair=True)).pairs
    evidence = PairFolder(tmp_path).evidence(pair)
    true = evidence.candidates[pair.answer]
    assert math.dist(true.mark_px, np.divide(evidence.region.size, 2)) > evidence.region.width / 10
    assert pair.against == "aerial" and true.ring.street_arms >= 1
    assert np.nanmin(evidence.ground_ring.doubts) > 0


def test_places_are_split_by_name_in_the_asked_share():
    places = [f"place {number}" for number in range(2000)]
    few, many = ({p for p in places if split_of(p, share) == "test"} for share in (0.25, 0.5))
    assert few < many and len(few) == pytest.approx(500, abs=50)
    assert {split_of(p, 0) for p in places} == {"train"} and {split_of(p, 1) for p in places} == {
        "test"
    }


def test_cases_without_a_truth_are_refused(town, tmp_path):
    case = open_cases(town)[0]
    with pytest.raises(InputError, match="no true position"):
        build_pairs([case.model_copy(update={"truth": type(case.truth)()})], tmp_path)


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_corrected_label_replaces_its_pairs(town, tmp_path, has_digests):
    case, other = open_cases(town)[:2]
    namesake = other.model_copy(update={"id": case.id})  # as in another manifest
    build_pairs([case.model_copy(update={"truth": other.truth}), namesake], tmp_path, rules=ONE)
    for path in [] if has_digests else tmp_path.glob("cases/*.json"):
        path.write_text(json.dumps({"pairs": json.loads(path.read_text())["pairs"]}))
    wrong = PairFolder(tmp_path).pairs()
    corrected = build_pairs([case], tmp_path, rules=ONE).pairs
    assert len(wrong) == len(corrected) == 2 and len({*wrong} & {*corrected}) == 1
    moved = build_pairs([case.model_copy(update={"place": "next door"})], tmp_path, rules=ONE)
    assert sorted(pair.place for pair in moved.pairs) == ["next door", case.place]
    unlabelled = case.model_copy(update={"truth": type(case.truth)()})
    assert [pair.place for pair in build_pairs([unlabelled], tmp_path, rules=ONE).pairs] == [
        case.place
    ]
