import re

from ringmatch import Localizer, Query
from ringmatch.report.search_page import write_report


def test_the_report_shows_each_order_that_the_model_saw_and_how_sure_it_was(street, tmp_path):
    query = Query(photo=street.photo, aerial=street.aerial, heading_deg=0)
    search = Localizer(verifier="lvlm").search(query)
    write_report(search, tmp_path / "report.html")
    shown = (tmp_path / "report.html").read_text().partition("What the model was shown")[2]
    shown = shown.partition("Search tree")[0]
    first, second, third, fourth = re.findall(r'src="(data:[^"]+)"', shown)
    assert (first, second) == (fourth, third) and first != second
    percents = [int(each) for each in re.findall(r"\((\d+)%\)", shown)]
    assert percents == [round(100 * each) for order in search.fix.verdict.orders for each in order]
    assert len(percents) == 4
