# A task of your own: say whom each item is for. Name this file in overrides.augment.tasks.
about: items
given: [category, title, description]
prompt: >-
  Say in a few words who would enjoy this {noun}, and choose its tone.
  Reply in JSON: {"audience": "...", "tone": "light" or "serious" or "practical"}
reply:
  audience: text
  tone: {one_of: [light, serious, practical]}
examples:  # model-written
- given: {category: food, title: Five suppers from one roast chicken}
  reply: {audience: home cooks on a budget, tone: practical}
into: fields
