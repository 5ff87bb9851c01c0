_target_: once.data.sets.mind.Mind
reader: mind
size: small
domain: news
release: null
