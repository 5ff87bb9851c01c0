backend: release
source: null
