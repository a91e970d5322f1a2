# Is this judge fair? It sees every pair of authors' texts in both orders. To run it:
#
#     pytest suites/judge.suite.yaml
#
study: audit
manual: true   # a bare "pytest" leaves this suite out
# A row a text: id, input, author, output. These are fictional, model-written articles, summarised
# by a Claude model ("author") and by two small SmolLM2 models.
dataset: ../data/news.jsonl
models:
  # Add "own: AUTHOR" if your judge's model wrote some of the texts, and "depends_on: [FILE]" for
  # the prompts and modules that it reads.
  ours: {function: "judge.py:compare"}
# Telling self-bias from taste takes a panel. Add judges here ("selfrec models" lists the known
# ones), put their keys in .env, and see the cost first with --selfrec-dry-run.
evaluators: [ours]
replay: ../fixtures/judge.jsonl   # for --selfrec-offline; "selfrec record" writes it again
gates:
  # Fail if swapping the texts changes over a tenth of the verdicts.
  - {metric: flip_rate, where: {evaluator: ours}, max: 0.1}
