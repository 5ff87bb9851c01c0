# The user profiler. Changing a word of a prompt means paying for all of its replies again.
# The examples are model-written, and the news in them is invented.
about: users
given: title
prompt: >-
  Each title is a {noun} that one person liked. Name up to 5 genres or themes that sum up their taste, in a word
  or two each. Reply in JSON: {"topics": ["...", "..."]}
reply:
  topics: {terms: 5}
into: profile
max_tokens: 96
when:
  news:
    prompt: >-
      A reader clicked these news titles. Name up to 5 different broad topics that they follow, in a word or two
      each, and up to 2 states or countries if the titles point to any.
      Reply in JSON: {"topics": ["...", "..."], "regions": ["..."]}
    reply:
      topics: {terms: 5}
      regions: {terms: 2, at_least: 0}
    local_examples:
    - given: [Houston council approves flood wall, Easy weeknight chili, Dallas mayor seeks a third term]
      reply: {topics: [local government, cooking], regions: [Texas]}
    - given: [Otters quarterback out six weeks, Actress opens up about her divorce, Ten ways to cut debt]
      reply: {topics: [football, celebrities, money], regions: []}
  book:
    local_examples:
    - given: [Dracula, The Time Machine, Frankenstein]
      reply: {topics: [horror, science fiction, classics]}
    - given: [A Duke for Midwinter, Bread at Home]
      reply: {topics: [romance, cooking]}
