reader: mind
size: large
domain: news
release: null
download_test: false
