import csv
import gzip
import io
import itertools

import chess
import chess.pgn
import pyarrow
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from support import shared
from text_support import workbook

from pytest_rukh._chess.data.books import Book
from pytest_rukh._chess.data.chess_files import chess_lines
from pytest_rukh._chess.data.drawn_games import draw_positions, read_games
from pytest_rukh._chess.data.epd import read_positions
from pytest_rukh._chess.data.pgn import PgnGame, UnusableError, split_games
from pytest_rukh._chess.data.pgn_results import read_results
from pytest_rukh._chess.data.puzzle_files import read_puzzles
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import read_json_lines
from pytest_rukh._suite.suite import Positions

ALL = Positions(count="all")
PGN = """[Event "one"]
[White "André"]
[WhiteElo "1900"]
[BlackElo "?"]

1. e4 e5 2. Nf3 Nc6 3. Bc4 Bc5 4. O-O 1-0

[Event "two"]

1. d4 d5 2. c4 *
"""
MOVES = [["e2e4", "e7e5", "g1f3", "b8c6", "f1c4", "f8c5", "e1g1"], ["d2d4", "d7d5", "c2c4"]]
CSV = """PuzzleId,FEN,Moves,Rating
a,r5k1/5ppp/8/8/8/8/1R3PPP/1R4K1 b - - 0 1,g8h8 b2b8 a8b8 b1b8,1500
b,r3k2r/8/8/8/8/8/8/R3K2R w KQkq - 0 1,a1b1 e8h8,999
"""


def saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def outcomes(path):
    found = []
    for game in read_games(path):
        try:
            found.append(len(game.moves()))
        except UnusableError as error:
            found.append(str(error).partition(":")[0])
    return found


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.pgn", PGN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("g.pgn", PGN.replace("\n", "\r").encode("latin-1")),
        ("g.pgn", PGN.encode("utf-16")),
        ("g.PGN.GZ", gzip.compress(PGN.encode())),
        (
            "g.pgn.zst",
            zstandard.compress(PGN[:40].encode()) + zstandard.compress(PGN[40:].encode()),
        ),
        ("g.pgn", "My games, 2026\n\n" + PGN),
        ("g.pgn", PGN.replace("\n\n", "\n")),
        ("g.pgn", PGN.replace("Nc6 ", "Nc6\n\n\n")),
        ("g.pgn", PGN.replace("WhiteElo", "whiteelo").replace("O-O", "0-0").replace(". ", ".")),
        ("g.pgn", PGN.replace("e5", 'e5!? $1 {so\n[Site "x"]\n1-0\n} (1... c5 (1... e6)) ; {\n')),
    ],
)
def test_games_as_people_save_them(tmp_path, name, content):
    games = draw_positions(saved(tmp_path, name, content), ALL, 0)["games"]
    assert [game["moves"] for game in games] == MOVES
    assert (games[0]["white_elo"], games[0]["black_elo"]) == (1900, None)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Nf3", "Ke3", ["bad move", 3]),
        ("Nf3", "Sf3", ["bad move", 3]),
        ("Nf3", "--", ["null move", 3]),
        ("Nf3", "Nf3 {oops", ["a comment is never closed", 3]),
        ("Nf3", "Nf3 (2. f4", ["unbalanced variation", 3]),
        (" *\n", "", [7, "cut short"]),
    ],
)
def test_a_spoilt_game_is_named_and_never_cut_short(tmp_path, old, new, expected):
    path = saved(tmp_path, "g.pgn", PGN.replace(old, new))
    assert outcomes(path) == expected
    account = draw_positions(path, ALL, 0)["provenance"]
    assert (account["used"], account["unusable"]) == (1, 1)
    assert account["unusable_named"][0].startswith("line ")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("chesscom-export", [41]),
        ("chessbase-latin1", None),
        ("chessbase-empty-line", None),
        ("utf8-bom-no-moves", [0, 0]),
        ("crazyhouse-lichess", ["variant"]),
        ("null-moves", ["null move"]),
        ("fen-starts-variations", [4, *["starts from a set-up position"] * 3]),
        ("zero-castling", ["starts from a set-up position"]),
    ],
)
def test_files_from_the_wild(name, expected):
    path = shared(f"data/pgn-in-the-wild/{name}.pgn")
    with path.open(encoding="latin-1") as text:
        games = list(iter(lambda: chess.pgn.read_game(text), None)) if not expected else []
    expected = expected or [game.end().ply() for game in games]
    assert outcomes(path)[: len(expected)] == expected


@pytest.mark.slow
def test_real_games_read_as_python_chess_reads_them():
    path = shared("data/games-valid.pgn.zst")
    with zstandard.open(path, "rt") as text:
        for number, ours in enumerate(read_games(path)):
            if number % 25:
                assert chess.pgn.skip_game(text)
            else:
                assert ours.moves() == [m.uci() for m in chess.pgn.read_game(text).mainline_moves()]
    assert number == 2999


def test_only_the_head_of_a_large_file_is_read(tmp_path):
    packed = gzip.compress((PGN + "\n").encode() * 50_000)
    path = saved(tmp_path, "g.pgn.gz", packed[: len(packed) // 2])
    account = draw_positions(path, Positions(count=5, pool=10), 0)["provenance"]
    assert (account["read"], account["used"], account["more_in_file"]) == (10, 5, True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.pgn", PGN.encode("utf-16-le"), "UTF-8"),
        ("g.pgn", "x" * 2_000_000, "line over"),
        ("g.pgn", "", "no usable game"),
        ("g.pgn.gz", PGN, "cannot be read"),
        ("g.parquet", PGN, "not readable as parquet"),
    ],
    ids=range(5),
)
def test_unreadable_games_are_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        draw_positions(saved(tmp_path, name, content), ALL, 0)


@given(st.lists(st.sampled_from([*'{}()[]";\n %', "1.", "e4", "e5", "--", "1-0", '[Event "x"]'])))
def test_any_text_gives_legal_games_or_named_faults(words):
    for game in split_games(" ".join(words).splitlines(), "fuzz"):
        try:
            moves = game.moves()
        except UnusableError:
            continue
        assert moves == ["e2e4", "e7e5"][: len(moves)]


def rewritten(change, delimiter=","):
    text = io.StringIO()
    rows = map(change, csv.reader(CSV.splitlines()))
    csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode("utf-8-sig"),
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("PuzzleId,FEN", "puzzle id,fen"),
        "Puzzles, March\n,,,\n" + CSV.replace("\n", "\n,,,\n\n"),
        CSV.replace("1500", '"1,500"').replace("999", "999.0"),
        CSV.replace("1500", "1.500E+03").replace(" - ", " – "),
        "".join(f'"Notes, if any",{line}\n' for line in CSV.splitlines()),
        rewritten(lambda row: [*reversed(row), "extra"], ";"),
    ],
)
def test_puzzles_as_people_save_them(tmp_path, content):
    found = read_puzzles(saved(tmp_path, "p.csv", content), 99)["puzzles"]
    assert found == read_puzzles(saved(tmp_path, "clean.csv", CSV), 99)["puzzles"]
    assert [(p["rating"], p["line"][1]) for p in found] == [(1500, "b2b8"), (999, "e8g8")]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("g8h8 ", "", "bad move"),
        (" b1b8", "", "odd line"),
        ("1500", "hard", "bad rating"),
        ("r5k1", "r5k", "bad FEN"),
        ("\nb,", "\na,", "repeated id"),
    ],
)
def test_a_spoilt_puzzle_is_named(tmp_path, old, new, cause):
    found = read_puzzles(saved(tmp_path, "p.csv", CSV.replace(old, new)), 99)
    assert found["provenance"]["unusable_by_cause"] == {cause: 1}
    assert len(found["puzzles"]) == 1


def test_the_layouts_that_carry_the_game_agree():
    partial = read_puzzles(shared("data/puzzles-pgn-partial.csv"), 40)["puzzles"]
    with shared("data/puzzles-with-games.csv").open() as text:
        games = {row["PuzzleId"]: row["PGN"] for row in csv.DictReader(text)}
    assert len(partial) == 40
    assert (partial[0]["white_elo"], partial[0]["black_elo"]) == (2274, 1998)
    for puzzle in partial:
        game = chess.pgn.read_game(io.StringIO(games[puzzle["id"]]))
        assert puzzle["history"] == [move.uci() for move in game.mainline_moves()]
    assert read_puzzles(shared("data/puzzles.csv"), 5)["puzzles"][0]["history"] is None


@pytest.mark.parametrize(
    ("name", "plies"), [("8moves.pgn", 16), ("named.tsv", 1), ("3moves.epd", 6)]
)
def test_books(name, plies):
    book = Book(shared(f"data/openings-{name}"))
    assert len(book.entries) == 500
    assert len(book.opening(0, needs_history=True)["moves"]) == plies


def test_a_book_of_positions_is_given_moves_that_lead_there():
    path = shared("data/openings-3moves.epd")
    book = Book(path)
    for index, fen in enumerate(itertools.islice(chess_lines(path), 15)):
        board = chess.Board()
        for uci in book.opening(index, needs_history=True)["moves"]:
            board.push_uci(uci)
        assert board.epd() == chess.Board(fen).epd()


def test_a_position_with_no_known_game_goes_only_to_players_that_can_read_it():
    book = Book(shared("data/pgn-in-the-wild/bratko-kopec.epd"))
    assert book.opening(0, needs_history=False)["fen"].startswith("1k1r4/")
    assert book.opening(0, needs_history=True) is None
    assert book.unusable.named[0].startswith("line 1: no moves found")


@pytest.mark.parametrize(
    ("name", "clean", "spoilt"),
    [
        ("b.tsv", "name\tpgn\nOpen\t1. e4 e5\n", "Blank\t\n"),
        (
            "b.epd",
            "rnbqkbnr/pppp1ppp/8/4p3/4P3/8/PPPP1PPP/RNBQKBNR w KQkq -\n",
            "rnbqkbnr/pppp1ppp/8/4p3/4P3/PPPP1PPP/RNBQKBNR w KQkq -\n",
        ),
    ],
    ids=["tsv", "epd"],
)
def test_books_as_people_save_them(tmp_path, name, clean, spoilt):
    text = f"Répertoire\n\n{clean}\n{spoilt}".replace("\n", "\r\n")
    for encoding in "utf-8-sig", "latin-1":
        book = Book(saved(tmp_path, name, text.encode(encoding)))
        assert book.opening(0, needs_history=True)["moves"] == ["e2e4", "e7e5"]
        assert book.opening(1, needs_history=True) is None
        assert book.unusable.named[0].startswith("line ")


@pytest.mark.slow
def test_json_lines_as_people_save_them(tmp_path):
    def read(text, encoding="utf-8"):
        return [
            one for _, one in read_json_lines(saved(tmp_path, "g.jsonl", text.encode(encoding)))
        ]

    clean = [{"id": "é"}, {"id": 2}]
    assert read('{"id": "é"}\r\n\r\n{"id": 2}', "utf-8-sig") == clean
    assert read('[\n {"id": "é"},\n {"id": 2}\n]\n') == clean
    for text, encoding, cause in [
        ('{"id": 1}\n' * 100_001 + '{"id": "é"}', "latin-1", "jsonl:100002: not UTF-8.*`encoding`"),
        ('{"id": 1}\n{"id": 2,}', "utf-8", "g.jsonl:2: not readable as JSON: .* at column"),
        ('{"id": 1}\n{"id": ' + "[" * 100_000, "utf-8", "g.jsonl:2: not readable"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(text, encoding)


@pytest.mark.parametrize("result", ["1-0", "0-1", "1/2-1/2", "*", "1–0", "½–½"])
@pytest.mark.parametrize("joint", ["", " ", "\ufeff"])
def test_files_joined_by_cat(tmp_path, result, joint):
    game = f'[Event "1-0"]\n[WhiteElo "1500"]\n\n1. e4 {{1-0[Event "x"]}} e5 {result}'
    (tmp_path / "g.pgn").write_text(joint.join([game] * 3))
    games = list(read_games(tmp_path / "g.pgn"))
    assert [(game.white_elo, game.moves()) for game in games] == [(1500, ["e2e4", "e7e5"])] * 3


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        *(("Bc5", mark) for mark in ("Bc5 N", "Bc5 TN", "Bc5 D", "Bc5!? N ⩲", "♝c5")),
        *(("exf6", mark) for mark in ("exf6ep", "exf6 ep", "exf6e.p.", "exf6 e.p.", "e×f6")),
        *(("O-O", mark) for mark in ("0–0", "O–O", "0—0", "O‑O")),
    ],
)
def test_moves_as_books_print_them(clean, typed):
    game = "1. e4 e6 2. Nf3 Bc5 3. e5 f5 4. exf6 Nxf6 5. Be2 O-O *"
    moves = PgnGame(0, movetext=game.replace(clean, typed)).moves()
    assert moves == PgnGame(0, movetext=game).moves() and len(moves) == 10


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_lichess_puzzles_without_their_header(tmp_path, delimiter):
    header, *rows = shared("data/puzzles.csv").read_text().splitlines()[:21]
    (tmp_path / "with.csv").write_text("\n".join([header, *rows]))
    (tmp_path / "bare.csv").write_text("\n".join(rows).replace(",", delimiter))
    whole, bare = (
        read_puzzles(tmp_path / name, 99)["puzzles"] for name in ("with.csv", "bare.csv")
    )
    assert bare == whole and len(bare) == 20


def test_a_parquet_files_ratings_may_be_text(tmp_path):
    columns = {"movetext": ["1. e4 e5 1-0"], "WhiteElo": ["1500"], "BlackElo": ["?"]}
    parquet.write_table(pyarrow.table(columns), tmp_path / "g.parquet")
    [game] = read_games(tmp_path / "g.parquet")
    assert (game.white_elo, game.black_elo) == (1500, None)


FEN = "6k1/2P2ppp/8/8/8/8/8/R5K1 w - -"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.epd", f'{FEN} bm Ra8 + ; c7 "a note"; hmvc 3; fmvn 40;\n\0\0\0'),
        ("p.epd", f'{FEN} 3 40 bm Ra8#; c8 "also a move";\0\x1a'),
        ("p.txt", f"FEN\tBest move\r\n{FEN} 3 40\tRa8\r\n".encode("utf-16")),
        ("p.csv", f'"Título, año";FEN;bm\nAñil;{FEN} 3 40;Ra8\n'.encode("cp1252")),
    ],
    ids=range(4),
)
def test_positions_as_programs_write_them(tmp_path, name, content):
    [found] = read_positions(saved(tmp_path, name, content), 9)["positions"]
    assert (found["fen"], found["best"]) == (f"{FEN} 3 40", ["a1a8"])


@pytest.mark.parametrize("name", ["b.csv", "b.txt", "b.xlsx"])
def test_a_book_of_one_column(tmp_path, name):
    lines = ["Opening", "1. e4 e5", "d2d4 g8f6"]
    path = saved(
        tmp_path, name, workbook([[one] for one in lines]) if "xl" in name else "\n".join(lines)
    )
    moves = [Book(path).opening(n, needs_history=True)["moves"] for n in (0, 1)]
    assert moves == [["e2e4", "e7e5"], ["d2d4", "g8f6"]]


@pytest.mark.parametrize("gap", ["\n", ""])
@pytest.mark.parametrize("padding", [0, 1_000_000], ids=["early", "late"])
def test_results_from_tags_alone_in_latin_1(tmp_path, gap, padding):
    game = '[White "{}"]\n[Black "X"]\n[Result "1-0"]\n' + gap
    text = ("%" * 999 + "\n") * (padding // 1000) + "".join(
        map(game.format, ["Müller", "Möller"] * 3)
    )
    names = [game.white for game in read_results(saved(tmp_path, "g.pgn", text.encode("latin-1")))]
    assert len(names) == 6 and len(set(names)) == 2
    assert padding or names[:2] == ["Müller", "Möller"]


def test_a_latin_1_file_keeps_the_fingerprint_that_locks_hold(tmp_path):
    path = saved(tmp_path, "g.pgn", PGN.replace("e5", "e5 {très bien}").encode("latin-1"))
    as_0_2_read_it = draw_positions(path, ALL, 0, encoding="utf-8")["fingerprint"]
    assert draw_positions(path, ALL, 0)["fingerprint"] == as_0_2_read_it


@pytest.mark.parametrize("step", [1, -1])
def test_lichess_puzzles_with_games_have_two_columns_of_moves_and_a_movetext(tmp_path, step):
    board = chess.Board()
    for san in "e4 e5 Qh5 Nc6 Bc4".split():
        board.push_san(san)
    game = "1. e4 { [%clk 0:10:00] } 1... e5 2. Qh5?! { (0.1 → -0.2) } (2. Nf3) Nc6 3. Bc4 Nf6 1-0"
    row = {"PuzzleId": "a", "FEN": board.fen(), "Moves": "g8f6 h5f7", "Rating": 900}
    row |= {"Themes": ["mate"], "WhiteElo": 1500, "moves": "e4 e5", "movetext": game}
    parquet.write_table(
        pyarrow.Table.from_pylist([dict([*row.items()][::step])]), tmp_path / "p.parquet"
    )
    [puzzle] = read_puzzles(tmp_path / "p.parquet", 9)["puzzles"]
    assert (puzzle["line"], puzzle["white_elo"]) == (["g8f6", "h5f7"], 1500)
    assert puzzle["history"] == [move.uci() for move in board.move_stack]


def test_a_suite_names_its_datas_encoding(tmp_path, project):
    path = saved(tmp_path, "g.pgn", '[White "Карпов"]\n\n1. e4 e5 *\n'.encode("cp1251"))
    data = {"games": str(path), "encoding": "cp1251"}
    test = "def test_names(rukh_model, rukh_sampling):\n"
    test += "    assert rukh_model.positions(rukh_sampling)[0].tags['White'] == 'Карпов'"
    project.write("evals/test_names.py", test)
    project.suite({"m": {"builtin": "random"}}, {"legality": {}}, data=data)
    assert "test_names" in project.run("-v").output


def test_results_whose_hyphens_a_word_processor_made_into_dashes(tmp_path):
    text = '[White "a"]\n[Result "0–1"]\n\n1. e4 0–1\n\n[White "a"]\n\n1. e4 ½–½\n'
    games = read_results(saved(tmp_path, "g.pgn", text.encode()))
    assert [game.white_score for game in games] == [0, 0.5]
