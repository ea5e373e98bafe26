"""``MODEL TEXTS.json`` prints the least time in which this machine reads them in float32."""

import json
import sys
import timeit
from pathlib import Path

import torch
import transformers

ROWS = 1024

name, file = sys.argv[1:]
model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
lengths = [len(tokenizer.encode(text)) for text in json.loads(Path(file).read_text())]
matrices = [layer.weight.data for layer in model.modules() if type(layer) is torch.nn.Linear]
widths = model.config.hidden_size * model.config.num_hidden_layers
flops = 2 * sum(lengths) * sum(map(torch.numel, matrices)) + 2 * widths * sum(
    n * n for n in lengths
)

weight = max(matrices[:-1], key=torch.numel)
x = torch.randn(ROWS, weight.shape[1])
by_mkl_and_onednn = (
    lambda: torch.nn.functional.linear(x, weight),
    lambda: torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], ""),
)
best = min(min(timeit.repeat(product, number=5, repeat=10)) for product in by_mkl_and_onednn)
rate = 5 * 2 * ROWS * weight.numel() / best
print(json.dumps({"seconds": flops / rate, "tokens": sum(lengths), "gflops": rate / 1e9}))
