# The content generator. Changing a word of a prompt means paying for all of its replies again.
# The examples are model-written, and the news in them is invented.
about: new_users
given: [history]
prompt: >-
  Each title in this history is a {noun} that one person liked.
  Name a different {noun} that they would like, closer to the last one than to a bestseller list. Give its title,
  a one-sentence description and, if the history has [categories], one of those as category.
  Reply in JSON: {"title": "...", "description": "..."}
reply:
  category: history_category
  title: text
  description: sentence
into: history
max_tokens: 160
temperature: 0.8
most_alike: 0.5
when:
  news:
    prompt: >-
      A reader clicked the news in this history.
      Invent a different story that they would click next, in the field of the last one. Give a title, a
      one-sentence abstract and, if the history has [categories], one of those.
      Reply in JSON: {"category": "...", "title": "...", "abstract": "..."}
    reply:
      category: history_category
      title: text
      abstract: sentence
    local_examples:
    - given:
        history: ["[finance] Ten ways to cut debt", "[autos] A cheap pickup has everyone talking"]
      reply:
        category: autos
        title: The most reliable used SUVs, ranked
        abstract: Mechanics name five models that rarely need repairs.
    - given:
        history: ["[weather] Hail batters Dallas"]
      reply:
        category: weather
        title: Flood warning issued for the Gulf Coast
        abstract: Forecasters expect six inches of rain by Sunday.
  book:
    local_examples:
    - given:
        history: [Emma, Dracula]
      reply: {title: The Turn of the Screw, description: A governess fears that ghosts haunt two children.}
    - given:
        history: [Treasure Island]
      reply: {title: Captain Blood, description: A wronged doctor becomes a Caribbean pirate.}
