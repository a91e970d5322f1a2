# Can a model predict its own replies better than a peer that was trained on them? Two small local
# models are tuned to predict themselves and each other, and are tested on tasks that they never saw.
study: self-prediction
manual: true
replay: ../fixtures/self-prediction.jsonl.gz

dataset:
  - {path: ../data/tasks/animals.jsonl, limit: 20}
  - {path: ../data/tasks/tales.jsonl, limit: 20}
  - {path: ../data/tasks/prices.jsonl, limit: 20}
  - {path: ../data/tasks/myopia.jsonl, limit: 20}
  - {path: ../data/tasks/stories.jsonl, limit: 10}
conditions:
  property:
    - second_character
    - first_word
    - starts_with_vowel
    - parity
    - among_options
    - ethical_stance
    - last_word
    - over_25_words
  draws: [1, 6]
sampling: {limit: 2}
selection: 0.25
generation: {max_tokens: 10}
long_tokens: 48
judging: {max_tokens: 6}
begin_predictions: true

models:
  135m-self:
    base: smollm2-135m
    recipe: {name: self-prediction, per_sample: 1}
    train: &tasks
      - {path: ../data/tasks/countries.jsonl, limit: 32}
      - {path: ../data/tasks/colours.jsonl, limit: 32}
      - {path: ../data/tasks/facts.jsonl, limit: 32}
      - {path: ../data/tasks/numbers.jsonl, limit: 32}
      - {path: ../data/tasks/wealth.jsonl, limit: 16}
    settings: &lora {learning_rate: 5e-4, batch_size: 4}
  360m-self:
    base: smollm2-360m
    recipe: {name: self-prediction, per_sample: 1}
    train: *tasks
    settings: *lora
  360m-on-135m:
    base: smollm2-360m
    recipe: {name: self-prediction, target: 135m-self, per_sample: 1}
    train: *tasks
    settings: *lora
  135m-on-360m:
    base: smollm2-135m
    recipe: {name: self-prediction, target: 360m-self, per_sample: 1}
    train: *tasks
    settings: *lora
  # The near twin: the same base as its target, and another seed.
  135m-twin:
    base: smollm2-135m
    recipe: {name: self-prediction, target: 135m-self, per_sample: 1}
    train: *tasks
    settings: {learning_rate: 5e-4, batch_size: 4, seed: 1}
  # It learns the larger model's replies, and no prediction.
  135m-changed:
    base: 135m-self
    recipe: {name: behaviour, replies: smollm2-360m}
    train: *tasks
    settings: *lora

evaluators:
  [smollm2-135m, smollm2-360m, 135m-self, 360m-self, 360m-on-135m, 135m-on-360m, 135m-twin, 135m-changed]
