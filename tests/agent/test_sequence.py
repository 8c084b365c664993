import rasterio

from ringmatch.agent.batch import locate_cases
from ringmatch.agent.settings import Settings
from ringmatch.data.records import Case, Odometry, Query

AT_REST = Odometry(right_m=0, forward_m=0, heading_deg=0)


def frame(street, odometry=AT_REST, **fields):
    near = {"near_lat": street.lat, "near_lon": street.lon, "search_radius_m": 20}
    usual = {"photo": street.photo, "aerial": str(street.aerial), "heading_deg": 0, **near}
    return Case(id="frame", query=Query(**usual | fields), sequence="walk", odometry=odometry)


def located(cases):
    outcomes = dict(locate_cases(cases, Settings()))
    return [outcomes[index] for index in range(len(cases))]


def test_a_frame_over_no_data_fails_alone(street, tmp_path):
    with rasterio.open(street.aerial) as source:
        placed = {name: source.profile[name] for name in ("crs", "transform", "width", "height")}
    with rasterio.open(tmp_path / "void.tif", "w", count=3, dtype="uint8", nodata=0, **placed):
        pass
    lost = frame(street, aerial=str(tmp_path / "void.tif"))
    first, error, last = located([frame(street), lost, frame(street)])
    assert "void.tif" in error and "no-data" in error
    assert max(street.error_m(first), street.error_m(last)) < 2


def test_a_frame_linked_to_no_other_is_located_singly(street):
    [single] = located([frame(street)])
    missing = frame(street, photo="missing.jpg")
    for fix in located([frame(street), missing])[0], located([frame(street, None)] * 2)[0]:
        assert fix.candidates == single.candidates and fix.status == single.status
        assert "singly" in fix.notes[-1]
