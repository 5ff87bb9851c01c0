reader: mind
size: small
domain: news
release: null
