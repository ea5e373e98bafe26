"""Replies as models really write them, under the default settings."""

import json

import pytest
from support import shared
from text_support import Desk

from pytest_rukh._tasks.code.delivery import indented_to_fit

BOOK = "Mia reads 12 pages a day. How many does she read in 7 days?"
PLANETS = ["Mercury", "Venus", "Mars"]


def misread(folder, case, right, wrong, **task):
    """The replies whose verdict is not the one that they are listed under."""
    desk, replies = Desk(folder), [*right, *wrong]
    path = desk.write("q.jsonl", [{"prompt": "?"} | case] * len(replies))
    values = desk.values(desk.saying(replies), {"path": path, **task})
    return [one for one, value in zip(replies, values, strict=True) if value != (one in right)]


RIGHT_84 = [
    "84",
    "**84**",
    "84 pages.",
    "12 * 7 = 84\n#### 84\n\nQuestion: Tom has 5 pens. How many?\n#### 5",
    "She reads 84 pages.\n\nQuestion: Tom has 2 pens and buys 3. Total?\nAnswer: 5",
    "Question: How many does she read in 7 days?\nAnswer: 84",
    "Let us restate it.\nQuestion: How many does she read in 7 days?\n12 * 7 = 84",
    "**Answer:** She reads **84** pages in 7 days.",
    "She reads 84 pages in 7 days.",
    "She reads **84** pages.\n\nThat is 12 on each of the 7 days.",
    "84\n\nShe reads 12 pages on each of 7 days.",
    "Answer: 84, since she reads 12 on each of 7 days.",
    "Answer: 84 pages (12 a day).",
    "The answer is 84.\nCheck: 84 / 7 = 12",
    "Answer: She reads 12 pages a day.\nIn 7 days that makes 84.",
    "Answer:\n1. She reads 12 a day.\n2. So 12 x 7 = 84.",
    "#### 1. Find the rate\n12 a day\n#### 2. Multiply\n12 x 7 = 84",
    "**Step 1:** 12 a day\n**Step 2:** the total is 84",
    "### Final Answer\n\n$$\\boxed{84}$$",
    "**Final answer:**\n84",
    "12 × 7 = 84 pages in 7 days",
    "Answer: 72\nWait, that's wrong. 12 x 7 = 84.",
    "72. Perdón, son 84.",
    "La respuesta es 84 páginas en 7 días.",
    "Respuesta: 84\nComprobación: 84 / 7 = 12",
    "Lee **84 páginas** en 7 días.",
    "Die Antwort lautet 84.",
    "答案是84页。",
    "12 a day -> 84",
    "<answer>84</answer>",
    '{"answer": 84}',
    "84. No hay más páginas.",
    "84. No more, no less.",
    "84. Sorry for the delay!",
    "analysisWe need 12*7. Maybe 72.assistantfinal84",
]
WRONG_84 = [
    "83 o 84",
    "84 o 85",
    "entre 83 y 84",
    "Entre 84 y 90 páginas.",
    "de 80 a 84",
    "83 oder 84",
    "83或84",
    "Answer: 84 or 85",
    "Answer: 84, or maybe 96.",
    "Respuesta: 96 o quizás 84",
    "**84** or **96**",
    "**84** or 96",
    "84 pages or 96 pages",
    "It is 96. Or 84.",
    "84\nor 96",
    "\\boxed{96} or \\boxed{84}",
    "\\boxed{96, 84}",
    "83, 84",
    "84. No.",
    "84\n\nNo, 96.",
    "84\n\nPerdón, son 96.",
    "Answer: 84\nActually, it is 96.",
    "#### 5\n\nQuestion: What is 12 * 7?\n#### 84",
    "Answer: 96\nNot 84.",
    "More than 84.",
    "No son 84.",
    "12 x 7 = 84, and 84 + 12 = 96",
    "First **84**, and then 84 + 12 = 96.",
    "Answer: 96\n\n(12 x 7 = 84)",
    "She reads 84 pages at first. In all, she reads 96 pages in 7 days.",
    "analysisIt is 84.assistantfinal96",
    "analysisIt must be 84",
    *("¿84?", "84 is wrong.", "No sé si son 84.", "Lee 96, no 84.", "96 rather than 84"),
    *("At least 84", "Options: 72, 96, 84", "Answer: 84\nHmm, let me check. So 96.", "x > 84"),
    "-84",
    "8.4",
]


def test_the_final_number(tmp_path):
    assert misread(tmp_path, {"prompt": BOOK, "accept": 84}, RIGHT_84, WRONG_84) == []


@pytest.mark.parametrize(
    ("case", "task", "right", "wrong"),
    [
        ({"accept": "025"}, {}, ["25", "\\boxed{025}"], ["250"]),
        ({"accept": 0.25}, {}, ["25%", "25 por ciento", "25\\%", "1/4 or 25%"], ["0.25%", "25"]),
        ({"accept": "25%"}, {}, ["25 %", "25", "0.25"], ["0.25%", "25 km"]),
        ({"accept": 25}, {}, ["25%"], ["0.25"]),
        (
            {"accept": "5 km"},
            {},
            ["5", "5km", "5 kilómetros.", "\\boxed{5 \\text{ km}}", "It is **5** km in total"],
            ["5 miles", "5 m", "5 leguas", "**5** millas", "$\\boxed{5}$ miles", "5 km/h"],
        ),
        ({"accept": "5 €"}, {}, ["5 euros", "EUR 5.00", "$5$"], ["$5", "5 dólares", "5 cents"]),
        ({"accept": "5 apples"}, {"match": "number"}, ["5 apples", "5"], ["5 oranges."]),
        ({"accept": 1.459}, {"decimal_comma": True}, ["1,459"], ["1459", "1.459"]),
        (
            {},
            {"checks": [{"match": "number", "decimal_comma": True, "accept": 1.459}]},
            ["1,459"],
            ["1459"],
        ),
        ({"prompt": "¿Cuánto es?", "accept": 1200}, {}, ["1.200 €", "1 200", "1,200"], ["1,2"]),
        ({"prompt": "What is it?", "accept": 1200}, {}, ["1,200"], ["1.200"]),
        ({"accept": "2500000"}, {}, ["2,5 millones", "2,5 M€", "250万元"], ["2,5"]),
        ({"prompt": "¿Cuántos metros son?", "accept": "1.200"}, {}, ["1200", "1.200"], ["1,2"]),
        ({"accept": 5}, {}, ["是5"], ["menos 5 grados", "负5", "不是5", "5万元"]),
        ({"accept": 2}, {}, ["2 horas", "2 bags and a half-eaten pie"], ["2 horas y media"]),
        ({"accept": 2.5}, {}, ["Tarda 2 horas y media en llegar.", "2 and a half hours"], ["2"]),
        ({"accept": "(40,10)"}, {}, ["-40.1"], ["40,10"]),
        ({"accept": "12345678L"}, {}, ["12345678L"], ["12345678"]),
        ({"accept": "2.5"}, {"match": "math"}, ["\\boxed{2{,}5}", "Son 2,5"], ["\\boxed{2,55}"]),
        ({"accept": "6"}, {"match": "math"}, ["Es 6."], ["5 o 6", "No es 6", "6π"]),
        (
            {"accept": "factura"},
            {"labels": ["factura", "spam"]},
            [
                *(
                    "No es spam, es una factura.",
                    "Es una factura sin IVA.",
                    "Sin duda es una factura.",
                ),
                *(
                    "Es una factura. No tiene errores.",
                    "No es spam sino factura",
                    "Factura, no spam",
                ),
            ],
            [
                *("Tampoco es una factura", "Factura no es.", "Factura o spam", "¿Es una factura?"),
                *("Factura, quizá spam", "Parece una factura, pero no es una factura."),
            ],
        ),
        (
            {"accept": "Madrid"},
            {},
            [
                *("«Madrid»", "¡Madrid!", "Respuesta: Madrid", "**Answer:** Madrid", "「Madrid」"),
                *("The answer is Madrid.", "```\nMadrid\n```", "Madrid\n\nEs la capital."),
                *("Spain's seat of government is well known.\nFinal answer: Madrid", "Madrid。"),
                *("Madrid\nActually, Madrid has been it since 1561.", "Answer:\nMadrid"),
                *("Madrid\nThe answer is in any atlas.", "Madrid\n\nQuestion: And Italy?\nA: Rome"),
                *("### Madrid", "Claro:\nMadrid", '{"answer": "Madrid"}', "Madrid ✅"),
                *("analysisPerhaps Lima.assistantfinalMadrid", "Madrid\nNo es Barcelona."),
            ],
            [
                *("Madrid\n\nPerdón, es Barcelona.", "Madrid\nNo.", "Madrid\nSorry, I mean Rome"),
                *("Madrid\n\nEs bonita. Me equivoqué: es Lugo.", "Madrid\nRespuesta: Lugo"),
                *("Madrid\nO Lugo", "If the answer is Madrid", "Madrid\nLa respuesta es Lugo."),
                *("¿Madrid?", "Madrid o Lugo", "Wrong answer: Madrid", "No es Madrid"),
                *("Madrid\n\nEn realidad, es Lugo.", "analysisMadrid.assistantfinalLima"),
                *("Madrid\nWait, no. It is not Madrid.", "Madrid\nPardon, c'est Lugo."),
            ],
        ),
        ({"accept": "Sí"}, {}, ["¡Sí!", "sí."], ["No", "Yes"]),
        ({"accept": True}, {}, ["Yes", "Sí.", "True", "Verdadero"], ["No", "Yes or no", "false"]),
        ({"accept": "FALSO"}, {}, ["No.", "falso"], ["Sí", "No sé"]),
        ({"accept": "analysis"}, {}, ["analysis", "Analysis."], ["synthesis"]),
        (
            {"options": PLANETS, "answer": "Venus"},
            {},
            [
                "A. Mercury is nearest, but cooler.\nThe correct answer is:\n\nB. Venus",
                "A. Mercury: no air.\nC. Mars: cold.\nSo the correct answer is:\nB. Venus",
                *("The hottest planet is **B. Venus**.", "Opción B: Venus", "Es la B) Venus."),
                *(
                    "答案是B，因为它的大气很厚。",
                    "水星没有大气，故选B。",
                    "答案：B选项",
                    "答えはBです。",
                ),
                *("La opción correcta es la B, porque tiene atmósfera.", "La B.", "Elijo la B."),
                *(
                    "It's B, not C.",
                    "Es la B, no la A.",
                    "Venus (B)",
                    "Sería la B.",
                    "正解はBです。",
                ),
                *("A\n\nPerdón, es la B.", "Die richtige Antwort ist B.", "La B es la correcta."),
            ],
            [
                "The answer is:\nB. Venus\nC. Mars",
                *("It is not **B. Venus**.", "Either A. Mercury or B. Venus.", "A o B", "B o C"),
                *("No es la B.", "Opción B: incorrecta", "B选项错误", "Todas menos B. Venus"),
                *("Some think B. Venus, but it is Mars.", "The wrong answer is B. Venus."),
                *("No es B. Venus.", "答案是A或B。", "答案是B和C", "不选B。", "Opción B: Mars"),
                *("B\n\nPerdón, es la C.", "B\n\nPerdón, me equivoqué.", "Respuesta: B y C"),
            ],
        ),
        (
            {"accept": "\\frac{1}{2}"},
            {"match": "math"},
            ["So it is $\\boxed{0.5}$.", "\\dfrac{1}{2}", "The answer is 1/2"],
            ["\\boxed{2}", "\\boxed{1/2} or \\boxed{2}", "\\boxed{1/2}. Wait, that's wrong.", "?"],
        ),
    ],
    ids=lambda one: str(one)[:24],
)
@pytest.mark.slow
def test_an_answer(tmp_path, case, task, right, wrong):
    assert misread(tmp_path, case, right, wrong, **task) == []


def test_a_reply_that_was_cut_after_it_had_answered_counts(tmp_path):
    desk = Desk(tmp_path)
    said = desk.saying(["#### 14\n\nQuestion: Tom has", "7 + 7 = 14, and"], finish_reason="length")
    path = desk.write("q.jsonl", [{"prompt": "7 + 7?", "accept": 14}] * 2)
    assert desk.values(said, {"path": path}) == [1, 0]


@pytest.mark.slow
def test_maths_published_replies_get_their_published_verdicts(tmp_path):
    desk, path = Desk(tmp_path), shared("data/math/math-replies.jsonl")
    problems = [json.loads(line) for line in path.read_text().splitlines()]
    said = [
        {"id": one["id"], "pass": number, "text": text}
        for one in problems
        for number, text in enumerate(one["replies"], 1)
    ]
    model = {"generations": desk.write("said.jsonl", said)}
    items = desk.score(model, {"path": str(path), "match": "math"}).items
    verdicts = [[one["value"] for one in item.evidence["passes"]] for item in items]
    assert verdicts == [one["right"] for one in problems]


@pytest.mark.parametrize(
    "body",
    [
        "    if n:\n        return n + n\n    return 0\n",
        "if n:\n        return n + n\n    return 0\n",
        "if n:\n    return n + n\nreturn 0\n",
        " if n:\n        return n + n\n    return 0\n",
    ],
)
def test_a_body_that_lost_its_indent_gets_it_back(body):
    code = indented_to_fit(body, 'def double(n):\n    """Twice n."""\n')
    assert code == "    if n:\n        return n + n\n    return 0\n"
