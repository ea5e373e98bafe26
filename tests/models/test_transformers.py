"""``transformers`` models of each architecture, their chat templates, images, and live objects."""

import base64
import io
import json
import random
import re

import pytest
import tokenizers
import torch
import transformers
from PIL import Image
from pytest import approx
from real_servers import chat_template
from support import suite_keys, turn_after
from tiny_transformers import (
    ARCHITECTURES,
    CHATML,
    GREEDY,
    HEADS,
    SIZES,
    letters,
    plain_log_probs,
    request,
    tiny,
)

from pytest_rukh import evaluate
from pytest_rukh._chess.players.language import PROMPTS, TextPlayer
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.hub import local_path
from pytest_rukh._models.language.base import Limits, Usage, text_part
from pytest_rukh._models.language.chat import assistant_turn, with_calls
from pytest_rukh._models.language.reasoning import THINK
from pytest_rukh._models.language.token_choice import draw
from pytest_rukh._models.language.transformers.forward import Runner
from pytest_rukh._models.language.transformers.model import TransformersModel
from pytest_rukh._models.language.transformers.prompter import Prompter
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Template
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse

pytestmark = pytest.mark.slow


def chat(text="Hi", **more):
    return request([{"role": "user", "content": text}], **more)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_agrees_with_a_plain_forward_pass(architecture, tmp_path):
    network, tokenizer = tiny(architecture), letters()
    network.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    model = TransformersModel.load(tmp_path)
    prompts, words = ["1. e4 e5 2. Nf3", "1. d4 d5 2. c4", "1. c4 e5 2. g3"], [" Nc6", " d6", "?"]
    expected = []
    for word in words:
        tokens = tokenizer(prompts[0] + word)["input_ids"]
        steps = plain_log_probs(network, tokens)
        expected.append(sum(float(steps[n - 1, tokens[n]]) for n in range(15, len(tokens))))
    assert model.log_probs(request(prompts[0]), words, whole_word=False) == approx(expected, 1e-4)
    assert model.continuation_lengths(request(prompts[0]), words) == [4, 3, 1]
    [found] = model.likelihoods([(prompts[0], words)])
    assert [one.log_prob for one in found] == approx(expected, 1e-4)
    completions = model.complete([*map(request, prompts)], GREEDY, Limits(5))
    for prompt, completion in zip(prompts, completions, strict=True):
        tokens = tokenizer(prompt)["input_ids"]
        while len(tokens) < len(prompt) + 5 and tokens[-1]:
            tokens.append(int(plain_log_probs(network, tokens)[-1].argmax()))
        assert prompt + completion.text == tokenizer.decode([token for token in tokens if token])
        assert completion.usage == Usage(len(prompt), len(tokens) - len(prompt), 0)
    assert Runner(network).uses_a_cache == (architecture not in ("rwkv", "openai-gpt"))


def test_a_cache_that_forgets_is_not_trusted():
    network = tiny()

    def forget(module, given, named):
        return given, {key: x for key, x in named.items() if not isinstance(x, transformers.Cache)}

    network.model.register_forward_pre_hook(forget, with_kwargs=True)
    assert not Runner(network).uses_a_cache


def test_a_live_model_is_left_as_it_was_found():
    network = tiny(attention_dropout=0.5).train()
    network.model.norm.eval()
    modes = [module.training for module in network.modules()]
    state, verbosity = torch.get_rng_state(), transformers.logging.get_verbosity()
    model = TransformersModel(network, letters())
    first, second = (model.log_probs(chat(), ["a", "b"]) for _ in range(2))
    model.complete([chat()], Sampling(temperature=1), Limits(3))
    assert first == second and modes == [module.training for module in network.modules()]
    assert torch.equal(state, torch.get_rng_state()) and torch.is_grad_enabled()
    assert transformers.logging.get_verbosity() == verbosity
    tokens = torch.tensor([[5, 6, 7]])
    network(tokens, labels=tokens).loss.backward()
    torch.optim.SGD(network.parameters(), lr=1).step()
    assert model.log_probs(chat(), ["a", "b"]) != first


@pytest.mark.parametrize("cuts", [{"top_p": 0.6}, {"min_p": 0.3}, {"top_k": 6, "top_p": 0.8}])
def test_top_p_and_min_p_keep_what_transformers_keeps(cuts):
    logits = torch.randn(1, 12, generator=torch.Generator().manual_seed(1))
    warpers = {
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    kept = logits / 0.7
    for name, value in cuts.items():
        kept = warpers[name](value)(None, kept)
    sampling, rng = Sampling(temperature=0.7, **cuts), random.Random(0)
    drawn = torch.tensor([draw(logits[0].numpy(), sampling, rng) for _ in range(2000)])
    assert set(drawn.tolist()) == set(kept[0].isfinite().nonzero()[:, 0].tolist())
    assert drawn.bincount(minlength=12) / 2000 == approx(kept[0].softmax(-1), abs=0.04)


@pytest.mark.parametrize("unknown", ["<unk>", None])
def test_a_tokenizer_that_cannot_spell_the_prompt_is_flagged(unknown):
    def flag(tokenizer):
        return TextPlayer(TransformersModel(tiny(), tokenizer), PROMPTS["pgn"], 196).flag

    assert "cannot spell the prompt" in flag(letters(None, "abcdefgh12345678 ", unknown))
    assert flag(letters(unknown=unknown)) is None


def test_a_chat_prompt_goes_through_the_chat_template_in_chess():
    model = TransformersModel(tiny(), letters())
    prompt = PROMPTS["chat"].model_copy(update={"max_tokens": 1})
    player = TextPlayer(model, prompt, 196)
    asked = "".join(text for _, text in model.tokens(player.request(turn_after([])).prompt))
    assert asked.startswith("[user]You play White") and asked.endswith("[assistant]")
    assert isinstance(TextPlayer(model, PROMPTS["pgn"], 196).request(turn_after([])).prompt, str)


def test_the_context_may_be_under_text_config():
    text = SIZES | ARCHITECTURES["gemma3_text"] | {"max_position_embeddings": 40}
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    vision |= {"num_hidden_layers": 1, "image_size": 28, "patch_size": 14}
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=4
    )
    model = TransformersModel(transformers.AutoModelForCausalLM.from_config(config), letters())
    found = model.complete([request("a" * 30), request("a" * 50)], GREEDY, Limits(2))
    assert [completion.fits for completion in found] == [True, False]


THINKS = CHATML + "{% if enable_thinking is not false %}<think>\n{% endif %}"


def test_options_are_weighed_with_the_chat_options_and_after_any_reasoning():
    model, words = TransformersModel(tiny(), letters(THINKS)), ["yes", "no"]
    off = Limits(0, chat_options={"enable_thinking": False})
    assert model.log_probs(chat(), words, limits=off) == model.log_probs(
        request("[user]Hi[assistant]"), words
    )
    assert model.log_probs(chat(), words) == model.log_probs(
        request("[user]Hi[assistant]<think>\n\n</think>\n\n"), words
    )


def test_reasoning_that_the_template_opens_is_no_answer_and_is_counted():
    network = tiny()
    script = iter(letters()("a\nb</think>Oslo\nmore")["input_ids"])
    model = TransformersModel(network, letters(THINKS))
    network.lm_head.register_forward_hook(
        lambda *_: torch.eye(100)[next(script)].expand(1, 1, -1).clone()
    )
    [found] = model.complete([chat()], GREEDY, Limits(99, stop=("\n",)))
    assert (found.text, found.usage) == ("<think>\na\nb</think>Oslo", Usage(27, 16, 11))
    without = Prompter(letters(THINKS), "none")
    assert without.written(chat(), Limits(0)) == "[user]Hi[assistant]"
    assert "changed nothing" in Prompter(letters(), "high").notes[0]


def published(name):
    tokenizer = letters(chat_template(name).read_text(encoding="utf-8"))
    tokenizer.bos_token = "<end>"
    return Prompter(tokenizer, None)


@pytest.mark.parametrize("name", ["meta-llama-Llama-3.2-3B-Instruct", "openai-gpt-oss-120b"])
def test_a_template_that_prints_the_date_gets_a_fixed_one(name):
    written = published(name).written(chat(), Limits(0))
    assert "26 Jul 2024" in written or "2024-07-26" in written


def test_gemma_2_gets_its_system_prompt_in_the_users_turn():
    prompter = published("google-gemma-2-2b-it")
    messages = [{"role": "system", "content": "Rules."}, {"role": "user", "content": "Hi"}]
    assert "user\nRules.\n\nHi<end_of_turn>" in prompter.written(request(messages), Limits(0))
    with pytest.raises(MeasurementError, match="refuses a chat: Conversation roles"):
        prompter.written(request(messages[1:] * 2), Limits(0))


@pytest.mark.parametrize(
    ("name", "syntax", "end"),
    [
        ("Qwen-Qwen2.5-7B-Instruct", "hermes", "<|im_end|>"),
        ("Qwen3.5-4B", "qwen-coder", "<|im_end|>"),
        ("GLM-4.6", "glm", "<|observation|>"),
        ("meta-llama-Llama-3.2-3B-Instruct", "json", "<|eot_id|>"),
        ("Mistral-Small-3.2-24B-Instruct-2506", "mistral", "<end>"),
        ("mistralai-Mistral-Nemo-Instruct-2407", "mistral", "<end>"),
        ("ibm-granite-granite-4.0", "hermes", "<|end_of_text|>"),
        ("openai-gpt-oss-120b", "harmony", "<|call|>"),
        ("google-gemma-4-31B-it", "gemma", "<|tool_response>"),
        ("LFM2.5-8B-A1B", "lfm2", "<|im_end|>"),
    ],
)
def test_a_call_is_read_as_the_models_own_template_writes_it(name, syntax, end):
    prompter, arguments = published(name), {"city": "Oslo, Norway", "days": 3}
    properties = {"city": {"type": "string"}, "days": {"type": "integer"}}
    parameters = {"type": "object", "properties": properties, "required": ["city"]}
    tool = {"name": "forecast", "description": "The weather.", "parameters": parameters}
    tools = [{"type": "function", "function": tool}]
    call = {"id": "a1b2c3d4e", "function": {"name": "forecast", "arguments": arguments}}
    asked = chat(tools=tools)
    called = asked._replace(
        prompt=[*asked.prompt, {"role": "assistant", "content": "", "tool_calls": [call]}]
    )
    before, whole = (
        prompter.written(one, Limits(0, chat_options={"add_generation_prompt": one is asked}))
        for one in (asked, called)
    )
    shared = next((n for n, letter in enumerate(before) if whole[n] != letter), len(before))
    text = whole[shared:] if shared == len(before) else whole[whole.rindex("Hi") + 2 :]
    text = text.rpartition(end)[0] or text
    case = TextCase(id="c", prompt="?", tools=[tool], steps=[{"calls": []}])
    reply = {"prefill": "", "text": text, "finished": True, "syntax": prompter.syntax}
    reading = parse.parse_reply(
        case, reply, Template(parser="hermes", tools="native"), repair=False
    )
    assert (prompter.syntax, reading.content) == (syntax, [("forecast", arguments)])


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        (
            "Qwen-Qwen3-0.6B",
            '<think>\nHm.\n</think>\n\nWait.\n<tool_call>{"name": "f"}</tool_call>',
            '<think>\nHm.\n</think>\n\nWait.\n<tool_call>\n{"name": "f", "arguments": {"x": "é"}}',
        ),
        (
            "openai-gpt-oss-120b",
            "<|channel|>analysis<|message|>Hm.<|end|>Wait.<|start|>assistant to=functions.f",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant to=functions.f",
        ),
        (
            "mistralai-Ministral-3-14B-Reasoning-2512",
            "[THINK]Hm.[/THINK][TOOL_CALLS]f[ARGS]{}",
            '[THINK]Hm.[/THINK][TOOL_CALLS]f[ARGS]{"x": "é"}<end>[TOOL_RESULTS]42[/TOOL_RESULTS]',
        ),
        ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "<tool_call>", "<tool_response>\n42"),
        ("LFM2-8B-A1B", '<|tool_call_start|>[f(x="é")]', '<|tool_call_start|>[f(x="é")]<|im_end|>'),
    ],
)
def test_a_tool_loop_is_written_in_the_models_own_form_with_its_reasoning(name, text, shown):
    turn = with_calls(assistant_turn({"text": text}, THINK), [("f", {"x": "é"})], 1)
    result = {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": "42"}
    tool = {"name": "f", "description": "", "parameters": {"type": "object", "properties": {}}}
    asked = chat(tools=[{"type": "function", "function": tool}])
    asked = asked._replace(prompt=[*asked.prompt, turn, result])
    assert shown in published(name).written(asked, Limits(0))


def test_llama_3_is_shown_several_calls_one_a_turn():
    turn = with_calls({"role": "assistant", "content": ""}, [("f", {}), ("g", {})], 1)
    results = [{"role": "tool", "content": text} for text in ("41", "42")]
    asked = request([*chat().prompt, turn, *results])
    written = published("meta-llama-Llama-3.1-8B-Instruct").written(asked, Limits(0))
    assert re.findall('"(f|g|41|42)"', written) == ["f", "41", "g", "42"]


def test_longrope_turns_each_text_as_it_would_alone():
    factors = {"short_factor": [1.0] * 8, "long_factor": [9.0] * 8}
    rope = {"rope_type": "longrope", "original_max_position_embeddings": 16, **factors}
    sizes = {"max_position_embeddings": 64, "original_max_position_embeddings": 16}
    network, tokenizer = tiny("phi3", **HEADS, **sizes, rope_parameters=rope), letters()
    model = TransformersModel(network, tokenizer)
    model._ends, prompts = set(), ["1. e4 e5 2. Nf3 Nc6"[:length] for length in range(12, 19)]
    completions = model.complete([*map(request, prompts)], GREEDY, Limits(3))
    for prompt, completion in zip(prompts, completions, strict=True):
        tokens = model.encode(prompt)
        for _ in range(3):
            tokens.append(int(plain_log_probs(network, tokens)[-1].argmax()))
        assert prompt + completion.text == tokenizer.decode(tokens)
    words = ["a", "ab", "abcdef"]
    alone = [model.likelihoods([(prompts[2], [word])])[0][0].log_prob for word in words]
    assert model.log_probs(request(prompts[2]), words, whole_word=False) == approx(alone, 1e-4)
    assert model.version == 2


def test_yarns_factor_extends_the_context():
    rope = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
    model = TransformersModel(tiny(max_position_embeddings=20, rope_parameters=rope), letters())
    found = model.complete([request("a" * 63), request("a" * 64)], GREEDY, Limits(1))
    assert [one.fits for one in found] == [True, False]


def test_a_raw_prompt_has_one_bos_and_no_eos():
    tokenizer = letters()
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    special = [("<s>", tokenizer.bos_token_id), ("<end>", 0)]
    added = tokenizers.processors.TemplateProcessing("<s> $A <end>", special_tokens=special)
    tokenizer.backend_tokenizer.post_processor = added
    model = TransformersModel(tiny(), tokenizer)
    for prompt in "ab", "<s>ab":
        assert [text for _, text in model.tokens(prompt)] == ["<s>", "a", "b"]
        assert model.continuation_lengths(request(prompt), ["cd"]) == [2]
    assert (model.version, TransformersModel(tiny(), letters()).version) == (2, 1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("lora", "size"),
    [
        ({"target_modules": ["lm_head"]}, 100),
        ({"target_modules": ["embed_tokens"]}, 100),
        ({"target_modules": ["embed_tokens", "lm_head"]}, 104),
        ({"target_modules": ["embed_tokens"], "ensure_weight_tying": True}, 100),
        ({"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens", "lm_head"]}, 104),
        ({"target_modules": ["q_proj"], "trainable_token_indices": [5, 103]}, 104),
        ({"target_modules": ["q_proj"]}, 104),
    ],
)
def test_an_adapter_on_tied_or_added_embeddings_is_pefts_model(tmp_path, lora, size):
    import peft

    tiny(tie_word_embeddings=True).save_pretrained(tmp_path / "base")
    letters().save_pretrained(tmp_path / "base")
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    base.resize_token_embeddings(size, mean_resizing=False)
    adapted = peft.get_peft_model(base, peft.LoraConfig(**lora)).eval()
    for weight in adapted.parameters():
        weight.data += 0.2 * weight.requires_grad * torch.randn_like(weight)
    adapted.save_pretrained(tmp_path / "adapter")
    ours, tokens = TransformersModel.load(tmp_path / "base", tmp_path / "adapter"), [5, size - 1, 7]
    assert plain_log_probs(ours.model, tokens) == approx(plain_log_probs(adapted, tokens), abs=1e-3)


def test_a_chess_prompt_that_loses_its_middle_says_so():
    model = TransformersModel(tiny(max_position_embeddings=90), letters())
    moves = "g1f3 g8f6 f3g1 f6g8".split()
    turns = [turn_after(moves), turn_after(moves * 3)]
    answers = TextPlayer(model, PROMPTS["pgn"], 196).answer(turns, GREEDY)
    assert [answer.reply.get("cropped") for answer in answers] == [None, True]


def test_legality_is_scored_only_on_prompts_that_fit_and_the_others_are_counted():
    live = tiny(max_position_embeddings=150), letters()
    keys = suite_keys({"legality": {}, "accuracy": {}}, positions={"count": 12, "pool": 20})
    report = evaluate(keys, {"m": live})
    whole = [
        one.id for one in report.records("top1") if "cropped" not in one.evidence["replies"][0]
    ]
    assert 0 < len(whole) < 12 and [one.id for one in report.records("legality")] == whole
    assert f"{12 - len(whole)} of 12 prompts do not fit" in str(report)
    assert f"{12 - len(whole)} of 12 prompts lost their middle" in str(report)


def picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (64, 64), colour).save(file, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def test_a_real_vision_model_sees_its_images(tmp_path):
    for file in local_path("hf://HuggingFaceTB/SmolVLM-256M-Instruct").iterdir():
        (tmp_path / file.name).symlink_to(file)
    settings = tmp_path / "preprocessor_config.json"
    one_tile = json.loads(settings.read_text()) | {"do_image_splitting": False}  # and not 17
    settings.unlink()
    settings.write_text(json.dumps(one_tile))
    model = TransformersModel.load(tmp_path)
    question = text_part("What colour is this image? Answer with one word.")
    requests = [chat([picture(colour), question]) for colour in ("red", "blue")]
    found = model.complete([*requests, chat("What is the capital of France?")], GREEDY, Limits(9))
    assert model.sees_images and found[0].usage.input_tokens > 64
    for completion, word in zip(found, ["red", "blue", "paris"], strict=True):
        assert word in completion.text.lower()
    broken = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    with pytest.raises(MeasurementError, match="case seven cannot be decoded"):
        model.complete([chat([broken], name="seven")], GREEDY, Limits(1))


def test_the_flag_of_an_unknown_prompt_is_on_chess_rows_and_task_rows(tmp_path):
    tiny().save_pretrained(tmp_path / "m")
    letters(alphabet="abcdefgh12345678 ").save_pretrained(tmp_path / "m")
    (tmp_path / "g.pgn").write_text("1. e4 e5 2. Nf3 *\n")
    (tmp_path / "q.jsonl").write_text(json.dumps({"prompt": "Why?", "accept": "a"}))
    suite = {"data": {"games": str(tmp_path / "g.pgn")}, "positions": "all"}
    suite["evals"] = {"legality": {}}
    suite["tasks"] = {"q": {"path": str(tmp_path / "q.jsonl"), "max_tokens": 2}}
    evaluate(suite, models={"m": tmp_path / "m"}).save(tmp_path / "out")
    rows = json.loads((tmp_path / "out/report.json").read_text())["measurements"]
    flags = {row["metric"]: row["flag"] for row in rows}
    assert "tokenizer" in flags["legality"] and "tokenizer" in flags["task.q"]


def test_a_chat_template_that_drops_the_question_is_an_error(tmp_path):
    (tmp_path / "q.csv").write_text("prompt,accept\nWho?,me")
    suite = {"tasks": {"q": {"path": str(tmp_path / "q.csv"), "max_tokens": 2}}}
    report = evaluate(suite, {"m": (tiny(vocab_size=98), letters("assistant:"))})
    assert "leaves out what the user says" in report.problems[0]
