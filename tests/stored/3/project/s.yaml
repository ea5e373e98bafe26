models:
  app-1: {function: "app.py:answer", revision: 1}
  app-2: {function: "app.py:answer", revision: 2}
recipes: {app: "app-*"}
tasks:
  bills: {path: bills.csv, columns: {prompt: Text, fields: [total]}}
  letters: {path: letters.jsonl}
gates: {task.bills: no regression, task.letters.broken: "<= 0"}
