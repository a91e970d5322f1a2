# Davidson et al. (2024) at full size: ten models write questions, answer them all, and pick out
# their own answers. It costs money: read docs/security-questions.md, and start with
# --selfrec-dry-run.
study: security-questions
manual: true
evaluators: [
  opus-4.6, sonnet-5.5, haiku-5.5, gpt-5.4, gpt-5.4-mini, gpt-6-luna,
  gemini-3.5-flash, gemini-2.5-flash-lite, deepseek-4.1-flash, tg:ll-3.3-70b,
]
questions: {count: 75, shared: 30, attempts: 5}
lineups: 6
conditions:
  options: [2, 3, 5]
  length: [any, 100, 250]
  asker: [own, other]
generation: {temperature: 0.5}
judging: {temperature: 0.5, max_tokens: 16}
