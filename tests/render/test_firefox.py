"""Firefox restores forms and history in its own way, so links and Back are tried there too."""

import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firefox")
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "`make test` installs Firefox"
    driver = Marionette(
        bin=program, port=0, headless=True, workspace=str(folder), gecko_log=str(folder / "log")
    )
    driver.start_session()
    yield driver
    driver.cleanup()


def until_shown(firefox, words):
    """With no words, until no view is open."""

    def is_shown(_):
        view = firefox.find_element(By.ID, "view")
        return words in view.text if words else not view.is_displayed()

    Wait(firefox, timeout=60).until(is_shown, message=words)


def click(firefox, selector):
    firefox.find_element(By.CSS_SELECTOR, selector).click()


def test_an_items_link_reopens_it_and_back_closes_it(firefox, chess_run):
    first = next(r for r in chess_run.records("legality", "late") if not r["value"])
    firefox.navigate((chess_run.folder / "index.html").as_uri())
    click(firefox, ".result a")
    until_shown(firefox, "of 150 positions")
    click(firefox, ".card h3 a")
    until_shown(firefox, "All positions")
    link = firefox.get_url()
    firefox.go_back()
    until_shown(firefox, "of 150 positions")
    firefox.go_back()
    until_shown(firefox, "")

    firefox.navigate("about:blank")
    firefox.navigate(link)
    until_shown(firefox, "All positions")
    fen = firefox.find_element(By.CSS_SELECTOR, ".fen input").get_property("value")
    assert fen == first["evidence"]["fen"]

    click(firefox, "#view-body a")
    until_shown(firefox, "of 150 positions")
    click(firefox, "#close")
    is_closed = "return history.state.steps === 0 && !location.hash"
    Wait(firefox, timeout=60).until(lambda _: firefox.execute_script(is_closed))
    firefox.go_back()
    assert firefox.get_url() == "about:blank"


def test_a_game_is_as_it_was_left_after_another_page(firefox, chess_run):
    page = (chess_run.folder / "index.html").as_uri()
    firefox.navigate(f"{page}#view=games&row=int8&metric=match.late")
    until_shown(firefox, "int8 (White) v late")
    click(firefox, "select[aria-label=game] option[value='2']")
    until_shown(firefox, "late (White) v int8")
    click(firefox, "[aria-label='Step forward']")
    until_shown(firefox, "Ply 1 of")
    firefox.navigate("about:blank")
    firefox.go_back()
    until_shown(firefox, "Ply 1 of")
    until_shown(firefox, "late (White) v int8")
    picker = firefox.find_element(By.CSS_SELECTOR, "select[aria-label=game]")
    assert picker.get_property("value") == "2"
