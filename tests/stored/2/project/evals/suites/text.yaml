models:
  recorded: {generations: ../../replies.jsonl}
tasks:
  sums: {path: ../../sums.csv, match: number, instruction: Give the sum., max_tokens: 20}
gates:
  task.sums: ">= 50%"
