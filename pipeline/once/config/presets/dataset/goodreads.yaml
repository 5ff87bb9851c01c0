_target_: once.data.sets.goodreads.Goodreads
reader: goodreads
domain: book
genre: null
users: 23089
seed: 0
release: null
