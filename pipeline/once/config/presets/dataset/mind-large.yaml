_target_: once.data.sets.mind.Mind
reader: mind
size: large
domain: news
release: null
download_test: false
