# The content summarizer. Changing a word of a prompt means paying for all of its replies again.
# The examples are model-written, and the news in them is invented.
about: items
given: [category, title, abstract, description, own_fields]
prompt: >-
  Describe this {noun} in one sentence of at most 30 words: its kind, subject and appeal. If you do not know it,
  say what its title suggests. Reply in JSON: {"description": "..."}
reply:
  description: sentence
into: fields
rename: {description: summary}
max_tokens: 96
most_alike: 0.5
when:
  news:
    prompt: >-
      Rewrite this news title to be clear and specific, in at most 15 words, using only the facts given.
      Reply in JSON: {"title": "..."}
    reply:
      title: text
    rename: {title: summary}
    local_examples:
    - given:
        category: weather
        title: Here It Comes Again
        abstract: A second blizzard will bring a foot of snow to Minnesota on Friday.
      reply: {title: Second blizzard to bring a foot of snow to Minnesota on Friday}
    - given: {category: autos, title: Why This $9K Pickup Has Everyone Talking}
      reply: {title: "A $9,000 pickup truck is drawing wide attention"}
    - given: {category: sports, title: "Report: Otters QB out 6 weeks"}
      reply: {title: Otters quarterback reportedly will miss six weeks of football}
  book:
    local_examples:
    - given: {title: Treasure Island}
      reply: {description: A classic adventure novel in which a boy sails with pirates after buried gold.}
    - given: {title: A Duke for Midwinter}
      reply: {description: A historical romance about falling for a nobleman during the winter holidays.}
