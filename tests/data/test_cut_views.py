import ringmatch
from ringmatch.data.cut_views import cut_views
from ringmatch.data.manifest import read_cases
from ringmatch.data.records import Case, Query


def test_perspective_views_of_a_panorama_are_located_in_the_aerial_image(street, tmp_path):
    query = Query(photo=street.photo, aerial=str(street.aerial), heading_deg=0)
    views = read_cases(cut_views([Case(id="a", query=query)], 100, tmp_path))
    assert [view.truth.heading_deg for view in views] == [0, 90, 180, 270]
    localizer = ringmatch.Localizer(verifier="none")
    assert sum(street.error_m(localizer.search(view.query).fix) < 5 for view in views) >= 3
